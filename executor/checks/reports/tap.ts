// Reads the two forms in which Node's own runner prints its tests: TAP, which other runners print too, and "spec".
import type { TestCase } from "../../base/test-case.ts";

/** A test as it was printed, with the tests that it contains. Those are printed first, and further indented. */
interface Point extends TestCase {
  indent: number;
  inner: Point[];
}

const TAP_POINT = /^( *)(not )?ok(?: \d+)?(?: -)?(?: (.*?))?(?:\s*(?<!\\)# (SKIP|TODO|time=)(.*))?$/i;
const SPEC_POINT = /^( *)([✔✖﹣⚠▶]) (.*?) \([\d.]+ms\)(?: # (.*))?$/;
const FILE_NAME = /\.[cm]?[jt]sx?$/;
const NOISE = /^\s*(duration_ms|type|failureType|code|name|operator):|\((node|<anonymous>)|^\s*(async )?node:/;

export function readTap(lines: readonly string[]): TestCase[] | undefined {
  if (!lines.some((line) => /^1\.\.\d+/.test(line))) return undefined;
  const points: Point[] = [];
  for (let index = 0; index < lines.length; index += 1) {
    const [, spaces, not, name = "", directive = "", reason] = TAP_POINT.exec(lines[index] ?? "") ?? [];
    if (spaces === undefined) continue;
    const details: string[] = [];
    if (lines[index + 1] === `${spaces}  ---`)
      for (index += 2; index < lines.length && lines[index] !== `${spaces}  ...`; index += 1)
        details.push(lines[index] ?? "");
    const isSkipped = /^(skip|todo)$/i.test(directive);
    const message = isSkipped ? reason : joinDetails(details);
    const status = isSkipped ? "skipped" : not ? "failed" : "passed";
    const isEmptySuite = status === "passed" && details.some((line) => /^\s*type: 'suite'/.test(line));
    addPoint(
      points,
      { name: name.replace(/\\(.)/g, "$1"), status, message, indent: spaces.length, inner: [] },
      isEmptySuite,
    );
  }
  return points.flatMap((point) => flatten(point, ""));
}

export function readSpec(lines: readonly string[]): TestCase[] | undefined {
  if (!lines.some((line) => /^ℹ tests \d+$/.test(line))) return undefined;
  const points: Point[] = [];
  const messages = new Map<string, string[]>();
  let message: string[] = [];
  // The failures are printed once more at the end, with their errors.
  let isInSummary = false;
  for (const line of lines) {
    const [, spaces, sign, name = "", directive] = SPEC_POINT.exec(line) ?? [];
    if (line === "✖ failing tests:") isInSummary = true;
    else if (isInSummary && /^[✔▶﹣]/.test(line)) isInSummary = false;
    if (spaces === undefined) {
      if (isInSummary && line.startsWith("  ")) message.push(line);
    } else if (isInSummary) {
      message = [];
      messages.set(name, message);
    } else {
      const status = directive !== undefined ? "skipped" : sign === "✖" ? "failed" : "passed";
      addPoint(points, { name, status, message: directive, indent: spaces.length, inner: [] }, sign === "▶");
    }
  }
  const withMessage = (test: TestCase): TestCase => {
    const details = test.status === "failed" ? messages.get(test.name.split(" > ").at(-1) ?? "") : undefined;
    return details ? { ...test, message: joinDetails(details) } : test;
  };
  return points.flatMap((point) => flatten(point, "")).map(withMessage);
}

/** `isOnlyGroup` means that the point is no test by itself, so it is dropped if it contains none. */
function addPoint(points: Point[], point: Point, isOnlyGroup: boolean): void {
  const inner = points.splice(points.findLastIndex(({ indent }) => indent <= point.indent) + 1);
  if (inner.length > 0 || !isOnlyGroup) points.push({ ...point, inner });
}

/** A test that contains others counts only if it fails by itself. A file that fails with no test could not be loaded. */
function flatten({ name: ownName, status, message, inner }: Point, prefix: string): TestCase[] {
  const name = prefix + ownName;
  const tests = inner.flatMap((point) => flatten(point, `${name} > `));
  const failsByItself = status === "failed" && !tests.some((test) => test.status === "failed");
  if (inner.length > 0 && !failsByItself) return tests;
  const isSuite = status === "failed" && (inner.length > 0 || FILE_NAME.test(ownName));
  return [...tests, { name, status, message: isSuite || status === "passed" ? undefined : message, isSuite }];
}

function joinDetails(lines: readonly string[]): string {
  return lines.filter((line) => !NOISE.test(line)).join("\n");
}
