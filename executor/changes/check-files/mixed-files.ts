// Some files hold both product code and a part of a check: a manifest with a runner's settings, a source file with
// inline tests, or any code with a comment that silences a linter (a "suppression"). This takes the product code from
// one version, `product`, and the check's own parts from another, `own`.
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { CHECK_TOOLS, type Manifest } from "../../../proto/domain/check-tools.ts";
import { isCode } from "../../files/code.ts";
import { findCmakeRegions, findGradleRegions, findPomRegions } from "../../syntax/build-files.ts";
import { loadParsers } from "../../syntax/index.ts";
import { type RegionFinder, replaceRegions } from "../../syntax/regions.ts";

type InlineTests = typeof import("../../syntax/inline-tests.ts");
type Settings = Record<string, unknown>;

/** `mark` is a cheap test that spares most files the parser. */
const REGION_KINDS: { name: RegExp; mark?: RegExp; find: RegionFinder }[] = [
  { name: /\.rs$/, mark: /#\[.*test|```/, find: (text) => loadInlineTests().findRustTests(text) },
  { name: /\.py$/, mark: />>>/, find: (text) => loadInlineTests().findPythonTests(text) },
  { name: /\.[cm]?[jt]s$/, mark: /import\.meta\.vitest/, find: (text) => loadInlineTests().findVitestBlocks(text) },
  { name: /^pom\.xml$/, find: findPomRegions },
  { name: /\.gradle(\.kts)?$/, find: findGradleRegions },
  { name: /^CMakeLists\.txt$|\.cmake$/, find: findCmakeRegions },
];
const SUPPRESSION: RegExp = new RegExp(
  CHECK_TOOLS.flatMap(({ suppression }) => suppression?.source ?? []).join("|"),
  "gi",
);

export function mayBeMixed(path: string): boolean {
  return isCode(path) || manifestOf(path) !== undefined || regionKindOf(path) !== undefined;
}

/** Returns `product` with the inline tests and the check's settings that `own` has. */
export function withOwnParts(path: string, product: string, own: string): string {
  if (product === own) return product;
  const manifest = manifestOf(path);
  if (manifest) return withSettingsOf(manifest, product, own);
  const find = regionFinderFor(path);
  return find ? replaceRegions(product, own, find) : product;
}

/** Returns `product` without the suppressions that it has beyond those of `own`. Its lines stay where they are. */
export function withoutNewSuppressions(path: string, product: string, own: string): string {
  if (!isCode(path)) return product;
  const allowed = (own.match(SUPPRESSION) ?? []).map(normalize);
  return product.replace(SUPPRESSION, (comment: string, offset: number) => {
    const known = allowed.indexOf(normalize(comment));
    if (known >= 0) allowed.splice(known, 1);
    const lineSoFar = product.slice(product.lastIndexOf("\n", offset) + 1, offset);
    const isInString = /["'`]/.test(lineSoFar.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`/g, ""));
    return known >= 0 || isInString ? comment : "";
  });
}

/** Whether `after` has the same inline tests and settings as `before`, and no suppression more. */
export function hasSameOwnParts(path: string, before: string, after: string): boolean {
  return (
    withoutNewSuppressions(path, after, before) === after &&
    withOwnParts(path, after, before) === after &&
    withOwnParts(path, before, after) === before
  );
}

function normalize(comment: string): string {
  return comment.replace(/\s+/g, "");
}

function regionKindOf(path: string): (typeof REGION_KINDS)[number] | undefined {
  return REGION_KINDS.find(({ name }) => name.test(posix.basename(path)));
}

function regionFinderFor(path: string): RegionFinder | undefined {
  const kind = regionKindOf(path);
  return kind && ((text): ReturnType<RegionFinder> => (kind.mark?.test(text) === false ? [] : kind.find(text)));
}

function loadInlineTests(): InlineTests {
  return require("../../syntax/inline-tests.ts") as InlineTests;
}

function manifestOf(path: string): Manifest | undefined {
  const name = posix.basename(path);
  if (/^[jt]sconfig(\..+)?\.json$/.test(name)) return "tsconfig.json";
  return name === "package.json" || name === "pyproject.toml" || name === "Cargo.toml" ? name : undefined;
}

/** If either version does not parse, it cannot be what silenced a check, so `product` stays as it is. */
function withSettingsOf(manifest: Manifest, product: string, own: string): string {
  const { parseSettings, formatSettings } = loadParsers();
  const format = manifest.endsWith(".toml") ? "toml" : "json";
  const result = parseSettings(format, product);
  const source = parseSettings(format, own);
  if (!result || !source) return product;
  const keys = CHECK_TOOLS.flatMap((tool) => tool.keys?.[manifest] ?? []).map((key) => key.split("."));
  const differing = keys.filter((key) => !isDeepStrictEqual(valueAt(result, key), valueAt(source, key)));
  for (const key of differing) setValue(result, key, valueAt(source, key));
  return differing.length > 0 ? formatSettings(format, result) : product;
}

function valueAt(settings: unknown, key: readonly string[]): unknown {
  return key.reduce((value, name) => Object(value)[name], settings);
}

function setValue(settings: Settings, [name = "", ...rest]: readonly string[], value: unknown): void {
  if (rest.length > 0) {
    const inner: Settings = { ...Object(settings[name]) };
    setValue(inner, rest, value);
    settings[name] = inner;
  } else if (value === undefined) {
    delete settings[name];
  } else {
    settings[name] = value;
  }
}
