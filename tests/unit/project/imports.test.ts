import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findCycles, findViolations, LAYERS } from "./import-rules.ts";

const ROOT = join(import.meta.dirname, "../../..");

function readSources(part: string) {
  const files = readdirSync(join(ROOT, part), { recursive: true })
    .map((name) => `${part}/${name}`)
    .filter((file) => /\.tsx?$/.test(file) && !file.startsWith("proto/gen/"));
  expect(files.length).toBeGreaterThan(3);
  return new Map(files.map((file) => [file, readFileSync(join(ROOT, file), "utf8")]));
}

test.each(Object.keys(LAYERS))("%s keeps the import rules", (part) => {
  const violations = [...readSources(part)].flatMap(([file, text]) =>
    findViolations(file, text).map((violation) => `${file} ${violation}`),
  );
  expect(violations).toEqual([]);
});

test.each(Object.keys(LAYERS))("%s has no import cycle", (part) => {
  expect(findCycles(readSources(part))).toEqual([]);
});

test("a cycle through an import of a type is found", () => {
  const sources = new Map([
    ["broker/a.ts", 'import { b } from "./b.ts";'],
    ["broker/b.ts", 'import type { A } from "./a.ts";'],
  ]);
  expect(findCycles(sources)).toEqual(["broker/a.ts → broker/b.ts → broker/a.ts"]);
});

test.each([
  ["kernel/run/x.ts", 'import type { A } from "../../broker/policy.ts";', "imports another part"],
  ["cli/frontends/commands/x.ts", 'await import("../../../kernel/main.ts");', "imports another part"],
  ["proto/rpc/x.ts", 'export * from "../../cli/supervisor/home.ts";', "imports another part"],
  ["kernel/tools/x.ts", 'import type { Driver } from "../run/driver.ts";', "imports a higher layer"],
  ["executor/misc/x.ts", "", "is in no layer"],
  ["kernel/core/x.ts", 'import { readFileSync } from "node:fs";', "is pure"],
  ["kernel/context/x.ts", 'import { Log } from "../store/log.ts";', "is pure"],
  ["kernel/core/x.ts", "const now = Date.now();", "uses the clock"],
  ["kernel/core/x.ts", 'if (call.tool === "verify") stop();', "names a tool"],
  ["executor/base/x.ts", "const home = process.env.HOME;", "reads process.env"],
  ["cli/view/x.ts", 'import { Box } from "ink";', "is a view"],
  ["cli/supervisor/x.ts", 'import "nice-grpc";', "brings gRPC"],
])("the rules catch %s with: %s", (file, text, violation) => {
  expect(findViolations(file, text)).toEqual([expect.stringContaining(violation)]);
});
