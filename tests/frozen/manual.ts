// What the manual's pages show. Programs may rely on that, and on nothing else.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PAGES_FOR_CONTRIBUTORS = ["architecture.md", "contributing.md"];

/** Returns every word, flag and dotted name in the manual's code, and in the SDK's types, which it points to. */
export function readManualWords(root: string) {
  const pages = readdirSync(join(root, "docs")).filter(
    (name) => name.endsWith(".md") && !PAGES_FOR_CONTRIBUTORS.includes(name),
  );
  const text = ["README.md", ...pages.map((name) => `docs/${name}`)].map((path) =>
    readFileSync(join(root, path), "utf8"),
  );
  const types = readFileSync(join(root, "dist/sdk.d.mts"), "utf8").replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, "");
  const code = [types, ...text.flatMap((page) => page.match(/```.*?```|`[^`\n]+`/gs) ?? [])].join(" ");
  return new Set([/\w+/g, /-{0,2}\w[\w-]*/g, /\w+\.\w+/g].flatMap((pattern) => code.match(pattern) ?? []));
}

/** Lists the JSON fields and event types in a value that are among those words. */
export function listShownFields(value: unknown, words: Set<string>): string[] {
  if (typeof value !== "object" || !value) return [];
  const own = Array.isArray(value) ? [] : [...Object.keys(value), value.type].filter((name) => words.has(name));
  return [...own, ...Object.values(value).flatMap((inner) => listShownFields(inner, words))];
}

/** Returns a copy with only these fields. Of an event whose type is not among them, only its place in the log is kept. */
export function keepFields(value: unknown, fields: Set<string>): unknown {
  if (Array.isArray(value)) return value.map((each) => keepFields(each, fields));
  if (typeof value !== "object" || !value) return value;
  if (value.seq && !fields.has(value.type)) return { seq: value.seq, time: value.time };
  const kept = Object.entries(value).filter(([key]) => fields.has(key));
  return Object.fromEntries(kept.map(([key, inner]) => [key, keepFields(inner, fields)]));
}
