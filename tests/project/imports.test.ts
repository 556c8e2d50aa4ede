import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/home.ts";

const PARTS = ["proto/runtime", "kernel", "broker", "executor", "journal", "model-gateway", "cli"];
const IMPORT = /(?:\bfrom|\bimport|\brequire)\s*\(?\s*"([^"\n]+)"/g;
const TOOL_OR_PROVIDER = /"(grep|find|git|edit|move|remove|shell)"|tool\s*[=!]==|tool: "|openai|anthropic|gemini/i;
const PURE_RUNTIME = ["proto/runtime/errors.ts", "proto/runtime/results.ts"];

/** The rules that one source file breaks. */
function violations(file: string, text: string) {
  const found: string[] = [];
  const [part] = file.split("/");
  const pure = /^kernel\/(core|context)\//.test(file);
  for (const [, name] of text.matchAll(IMPORT)) {
    const local = name.startsWith(".");
    const target = local ? join(dirname(file), name) : name;
    if (local && ![part, "proto"].includes(target.split("/")[0])) found.push(`imports another part: ${target}`);
    if (
      pure &&
      !/^(kernel\/core|proto\/gen)\//.test(target) &&
      dirname(target) !== dirname(file) &&
      !PURE_RUNTIME.includes(target)
    ) {
      found.push(`is pure, and imports ${target}`);
    }
    if (file.startsWith("cli/view/") && /^(ink|react|cli\/(?!view))/.test(target))
      found.push(`is a view, and imports ${target}`);
    if (file.startsWith("cli/supervisor/") && /grpc|proto\/gen|runtime\/(connect|line)/.test(target))
      found.push("brings gRPC into the supervisor");
    if (part === "cli" && !file.startsWith("cli/sdk/") && /grpc/.test(target)) found.push("goes round cli/sdk");
  }
  if (/process\.env\b/.test(text) && !file.endsWith("/main.ts")) found.push("reads process.env");
  if (
    pure &&
    /\b(Date|setTimeout|process|performance|Math\.random|async|await)\b[.( ]/.test(
      text.replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, ""),
    )
  )
    found.push("is pure, and uses the clock or I/O");
  if (file.startsWith("kernel/core/") && TOOL_OR_PROVIDER.test(text)) found.push("names a tool or a provider");
  return found;
}

test("the source keeps the import rules", () => {
  const files = PARTS.flatMap((part) =>
    readdirSync(join(ROOT, part), { recursive: true }).map((name) => `${part}/${name}`),
  ).filter((file) => /\.tsx?$/.test(file));
  expect(files.length).toBeGreaterThan(50);
  expect(
    files.flatMap((file) => violations(file, readFileSync(join(ROOT, file), "utf8")).map((what) => `${file} ${what}`)),
  ).toEqual([]);
});

test.each([
  ["kernel/x.ts", 'import type { A } from "../broker/policy.ts";'],
  ["cli/commands/x.ts", 'await import("../../kernel/main.ts");'],
  ["proto/runtime/x.ts", 'export * from "../../cli/home.ts";'],
  ["kernel/core/x.ts", 'import { readFileSync } from "node:fs";'],
  ["kernel/core/x.ts", 'import { Session } from "../session.ts";'],
  ["kernel/core/x.ts", "const now = Date.now();"],
  ["kernel/core/x.ts", 'if (call.tool === "verify") stop();'],
  ["executor/x.ts", "const home = process.env.HOME;"],
  ["cli/view/x.ts", 'import { Box } from "ink";'],
  ["cli/supervisor/x.ts", 'import "nice-grpc";'],
])("the rules catch %s with: %s", (file, text) => {
  expect(violations(file, text)).not.toEqual([]);
});
