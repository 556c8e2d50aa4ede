// Input that comes on stdin beside a prompt.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, until } from "../../support/home.ts";
import { type Model, plan, withoutOverview } from "../../support/model.ts";
import { fileHome, run, scripted } from "../../support/qi.ts";

const home = fileHome();
const LOG = "disk full\n";
const ATTACHED = `<attachment name="stdin">\n${LOG}\n</attachment>`;
const SILENT = "qi: Nothing came on stdin in 3 seconds, so it is not attached. To wait for it, add --attach -\n";
const WORKFLOW = '[[nodes]]\nid = "only"\nprompt = "Do it."\nnext = "end"\n';

function promptsOf(model: Pick<Model, "requests">): string {
  const messages = model.requests[0].body.messages.filter(({ role }) => role === "user");
  return messages.map(({ content }) => withoutOverview(content)).join("\n");
}

/** Runs a line of shell in which `qi` has a scripted model. The shell's stdin stays open until the test ends it. */
async function startShell(line: string) {
  const model = await scripted(["Fine."]);
  const script = `FLAGS='${model.flags.join(" ")}'; qi() { "$NODE" "$PROGRAM" "$@" $FLAGS; }; ${line}`;
  const env = { ...home.env, NODE: process.execPath, PROGRAM: join(ROOT, "dist/qi.cjs") };
  const child = spawn("sh", ["-c", script], { cwd: home.workspace({ log: LOG, empty: "" }).path, env });
  onTestFinished(() => void child.stdin.destroy());
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  const done = once(child, "close").then(([code]) => ({ code, ...output }));
  return { model, stdin: child.stdin, output, done };
}

test.each([
  "cat log | qi run explain",
  "qi run explain <log",
  "cat log | qi run explain --attach -",
  "cat log | qi run explain --attach /dev/stdin",
  "cat log | qi chat explain",
  "cat log | qi chat explain --attach -",
])("%s attaches the input once", async (line) => {
  const { model, done } = await startShell(line);
  const { code, stderr } = await done;
  expect(code, stderr).toBe(0);
  expect(promptsOf(model)).toBe(`explain\n\n${ATTACHED}`);
});

test.each([
  ": | qi run explain",
  "qi run explain <empty",
  "qi run explain </dev/null",
  "qi run explain <&-",
  ": | qi chat explain",
  "printf explain | qi run -",
  "echo 'max_steps = 5' >c.toml; qi run explain --config /dev/stdin <c.toml",
])("%s attaches nothing, and does not wait", async (line) => {
  const { model, done } = await startShell(line);
  const { code, stderr } = await done;
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain("stdin");
  expect(promptsOf(model)).toBe("explain");
});

test("a long input is attached whole, however many reads it takes", async () => {
  const { model, done } = await startShell("seq 30000 | qi run explain");
  await done;
  const numbers = Array.from({ length: 30_000 }, (_, index) => `${index + 1}\n`).join("");
  expect(promptsOf(model)).toBe(`explain\n\n<attachment name="stdin">\n${numbers}\n</attachment>`);
});

test("Qi waits for a command that is piped into it, however long that is silent", async () => {
  const { model, stdin, output, done } = await startShell('cat | "$NODE" "$PROGRAM" run explain $FLAGS');
  await until(() => output.stderr.includes("Waiting for the output"));
  stdin.end(LOG);
  expect([(await done).code, promptsOf(model)]).toEqual([0, `explain\n\n${ATTACHED}`]);
});

test("a silent pipe is named on stderr and left for the next reader, and qi exits while it is open", async () => {
  const { model, stdin, output, done } = await startShell('cat | { qi run explain; echo "exit $?"; cat; }');
  await until(() => output.stderr.includes(SILENT));
  stdin.write("late\n");
  await until(() => output.stdout.includes("exit"));
  stdin.end();
  expect((await done).stdout).toBe("Fine.\nexit 0\nlate\n");
  expect(promptsOf(model)).toBe("explain");
});

test.each([
  ["goal start", ["goal", "start", "explain", "--assert", "it is clear"]],
  ["workflow run", ["workflow", "run", "one", "explain"]],
  ["skills draft", ["skills", "draft", "explain"]],
])("qi %s attaches piped input", async (_, command) => {
  const workspace = home.workspace({ ".qi/workflows/one.toml": WORKFLOW });
  const { model } = await run(home, workspace, ["Fine."], ["--max-steps", "2"], { command, input: LOG });
  expect(promptsOf(model)).toContain(ATTACHED);
});

test("qi plan revise attaches piped input, and qi resume does not", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [plan("1. Look."), "Ready."], ["--mode", "plan"]);
  const revise = { command: ["plan", "revise", session, "mind this"], input: LOG };
  const revised = await run(home, workspace, [plan("1. Free some space."), "Ready."], [], revise);
  expect(promptsOf(revised.model)).toContain(`mind this\n\n${ATTACHED}`);
  const parked = await run(home, workspace, ["Out of Steps."], ["--max-steps", "1"]);
  const resume = { command: ["resume", parked.session, "--answer", "go on"], input: LOG };
  const resumed = await run(home, workspace, ["Fine."], [], resume);
  expect(promptsOf(resumed.model)).not.toContain(LOG);
});

test("qi watch add says that it leaves piped input out", async () => {
  const { done } = await startShell("yes | qi watch add explain --every 1h");
  const { code, stderr } = await done;
  expect(code, stderr).toBe(0);
  expect(stderr).toContain(
    "qi: A watcher takes no attachments, so stdin is left out. Put the material in a file, and name that in the prompt.\n",
  );
});
