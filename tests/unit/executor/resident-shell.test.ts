import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { ResidentShell } from "../../../executor/sandbox/resident-shell.ts";

/** The script that the resident shell is sent for one command. */
function scriptFor(more: object) {
  const input = new PassThrough();
  const streams = { input, output: new PassThrough(), errors: new PassThrough(), gone: Promise.resolve() };
  const runner = new ResidentShell({ ...streams, directory: "/", environment: {}, destroy: async () => {}, ...more });
  void runner.run({ line: "true", timeoutMs: 1000, onOutput() {} });
  return input.read().toString();
}

test("the resident shell copies its input only in a container, since macOS's bash aborts with such a copy", () => {
  expect(scriptFor({ interrupt: async () => {} })).not.toMatch(/\d<&0|<&3/);
  expect(scriptFor({})).toMatch(/exec 3<&0\n.*<&3/s);
});
