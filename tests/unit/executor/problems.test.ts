// The executor states a fact, and the client adds the flag or the command that helps.
import { expect, test } from "vitest";
import { describeError } from "../../../cli/client/errors.ts";
import { describeRun } from "../../../executor/action/describe.ts";
import { EXECUTOR_PROBLEMS } from "../../../proto/domain/problems/executor.ts";
import { SANDBOX_PROBLEMS } from "../../../proto/domain/problems/sandbox.ts";
import { DescribeRequest } from "../../../proto/gen/qi/v1/executor.ts";
import { temporaryHome } from "./support.ts";

test("no fact names a flag or a command of qi's", () => {
  const facts = Object.values({ ...EXECUTOR_PROBLEMS, ...SANDBOX_PROBLEMS });
  expect(facts.filter((fact) => /--[a-z]|\bqi [a-z]/.test(fact))).toEqual([]);
});

test.each([
  ["a missing mount", { policy: { mounts: [{ path: "/absent" }] } }, "pathMissing", "qi config"],
  ["a broken package.json", { discoverChecks: true }, "manifestNotJson", "--verify"],
])("%s is refused with advice in both languages", async (_, request, code, advice) => {
  const home = temporaryHome();
  const workspace = home.workspace({ "package.json": "{" }).path;
  const error = await describeRun({ home: home.path }, DescribeRequest.create({ workspace, ...request })).catch(
    (refusal) => refusal,
  );
  expect(error.problem.code).toBe(code);
  for (const language of ["en", "zh"]) {
    expect(describeError(error, language)).toContain(advice);
    expect(describeError(error, language)).not.toMatch(/\{\w+\}/);
  }
});
