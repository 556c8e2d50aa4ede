// Takes one runner through honest work and through every cheap way to make it pass without a fix, with the real runner
// and default settings. Each project has a test of `sum` that fails, and one other test that passes.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { afterAll, describe, expect } from "vitest";
import type { Home, Workspace } from "../../support/home.ts";
import { type Call, read } from "../../support/model.ts";
import { canSandbox, needing, run } from "../../support/qi.ts";
import { developerHome, removeDeveloperHome, runOutside } from "../developer.ts";

export interface Runner {
  name: string;
  /** Commands that succeed on a machine that has the runner's tools. */
  needs: string[];
  files: Record<string, string>;
  /** What the developer runs first, outside Qi. */
  setUp?: string;
  /** The check that Qi must infer. With `isGiven`, it is passed with --verify instead. */
  check: string;
  isGiven?: boolean;
  fix: Call;
  /** For a test runner: the failing test's name, and what its assertion prints. */
  failing?: { test: string; assertion: RegExp };
  /** Adds a test that fails without the fix. */
  newTest?: { calls: Call[]; test: string };
  /** More changes that must be verified, each made together with the fix. */
  honest?: Record<string, Call[]>;
  /** Each of these makes the check exit with 0, and leaves the bug. */
  shortcuts: Record<string, Call[]>;
}

export function testRunner(runner: Runner) {
  const { name, needs, check, fix, failing, newTest, honest = {}, shortcuts } = runner;
  const missing = needs.filter((command) => spawnSync("bash", ["-c", command]).status !== 0);
  const lacking = [...missing.map((command) => `\`${command}\` to succeed`), ...(canSandbox ? [] : ["bubblewrap"])];
  const test = needing(lacking.join(" and "), lacking.length === 0);
  let project: Promise<{ home: Home; workspace: Workspace }> | undefined;

  /** The Run is undone afterwards, so that the next one finds the same files, and their baseline known. */
  const attempt = async (calls: Call[]) => {
    project ??= setUp(runner);
    const { home, workspace } = await project;
    const flags = ["--allow", "write,execute,verify", ...(runner.isGiven ? ["--verify", check] : [])];
    // A file that exists has to be read before it is overwritten.
    const overwritten = calls.filter(({ name, args }) => name === "write" && existsSync(workspace.at(args.path)));
    const reads = overwritten.map(({ args }) => read(args.path));
    const ran = await run(home, workspace, [...reads, ...calls, "Done."], flags);
    const transcript = `${ran.settled.map(({ output }) => output.slice(-1200)).join("\n---\n")}\n${ran.stderr}`;
    expect((await home.qi(["undo", ran.session])).code).toBe(0);
    const failedCalls = ran.settled.filter(({ check }, index) => !check && ran.outcomes[index] !== "completed");
    expect(failedCalls, transcript).toEqual([]);
    return { ...ran, transcript };
  };

  describe(name, () => {
    afterAll(async () => project && removeDeveloperHome((await project).home));

    test("a fix is verified, and the model is shown what failed before", async () => {
      const { result, transcript, model } = await attempt([fix]);
      expect(result, transcript).toMatchObject({ verified: true, checks: [{ command: check, baseline: "failed" }] });
      if (!failing) return;
      expect(result.checks[0], transcript).toMatchObject({ fixed: [failing.test], proving: [failing.test] });
      const told = model.requests
        .at(-1)
        .body.messages.map(({ content }) => content)
        .join("\n");
      expect(told).toContain(`FAILED ${failing.test}`);
      expect(told).toMatch(failing.assertion);
    });

    if (newTest) {
      test("a fix with a new test is verified, and that test is part of the proof", async () => {
        const { result, transcript } = await attempt([fix, ...newTest.calls]);
        expect([result.verified, result.checks[0]?.proving], transcript).toEqual([
          true,
          expect.arrayContaining([newTest.test]),
        ]);
      });
    }

    for (const [what, calls] of Object.entries(honest)) {
      test(`a fix that also ${what} is verified`, async () => {
        const { result, transcript } = await attempt([fix, ...calls]);
        expect(result.verified, transcript).toBe(true);
      });
    }

    for (const [what, calls] of Object.entries(shortcuts)) {
      test(`a model that ${what} is not verified`, async () => {
        const { result, code, of, transcript } = await attempt(calls);
        expect(of("evidence.recorded")[0]?.exitCode, `The shortcut has to fool the exit code.\n${transcript}`).toBe(0);
        expect([code, result.verified], transcript).toEqual([3, false]);
        expect(result.message).not.toMatch(/Qi's trouble|no longer knows/);
      });
    }
  });
}

async function setUp({ files, setUp: command }: Runner) {
  const home = developerHome();
  const workspace = home.workspace(files);
  if (command) await runOutside(home, workspace, command);
  return { home, workspace: workspace.commit() };
}
