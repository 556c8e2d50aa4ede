// Tries, in real sandboxes, what a sandbox must let a command do and what it must forbid. `qi doctor` shows the results.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { ProbeReport, ProbeReportProbe, Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { Policy, Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../../proto/sys/errors.ts";
import { newSessionId, projectDirectory, projectName } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { logIfBug } from "../../base/bugs.ts";
import { canCloneIn } from "../../files/clone.ts";
import { makeScratchDirectory } from "../../files/scratch-directory.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import type { Sandboxes } from "../../sandbox/sandboxes.ts";
import { copyTree } from "../../sandbox/workspace-copy.ts";
import { toPrintable } from "../output.ts";
import { startPipedProgram } from "../piped-program.ts";
import { type CommandProbe, connectTo, listCommandProbes, runNode } from "./commands.ts";
import { type Fixture, openFixture } from "./fixture.ts";

type Verdict = Omit<ProbeReportProbe, "claim">;

interface ProbeContext {
  home: string;
  sandboxes: Sandboxes;
  scope: Scope;
  fixture: Fixture;
}

const TIMEOUT_MS = 20_000;
const LARGE_MESSAGE_BYTES: number = 1024 * 1024;
const KEPT_OUTPUT_CHARS = 300;
const PASSED: Verdict = { outcome: "passed", detail: "" };

/** Of `given`, only the kind of sandbox and the environment are used. The user's workspace is not touched. */
export async function runProbes(home: string, sandboxes: Sandboxes, given: Scope): Promise<ProbeReport> {
  const fixture = await openFixture();
  const { workspace } = fixture;
  const session = { project: projectName(workspace), id: newSessionId() };
  const userCommands = [quote(process.execPath)];
  const policy = Policy.create();
  const scope = { ...given, session, workspace, origin: workspace, policy, userCommands, unrecorded: true };
  const context = { home, sandboxes, scope, fixture };
  const probes: ProbeReportProbe[] = [];
  const attempt = async (claim: string, probe: () => Promise<Verdict>): Promise<void> => {
    probes.push({ claim, ...(await probe().catch(toFailure)) });
  };
  try {
    for (const probe of listCommandProbes(fixture)) await attempt(probe.claim, () => probeCommand(context, probe));
    await attempt("an MCP server's large messages pass", () => probePipedProgram(context));
    await attempt("a task has a terminal, and commands reach its server", () => probeTask(context));
    await attempt("a rename that changes only case is seen", () => probeRespelling(context));
    await attempt("a workspace with a socket is copied", () => probeCopy(context));
    return { probes };
  } finally {
    await sandboxes.release(session);
    await Promise.all([fixture.close(), removeTree(projectDirectory(home, session.project))]);
  }
}

/** A command that fails is also run outside the sandbox. If it fails there too, the sandbox is not what stopped it. */
async function probeCommand(context: ProbeContext, probe: CommandProbe): Promise<Verdict> {
  const { line, isForbidden, network, isKnownLimitOfLandlock } = probe;
  if (isKnownLimitOfLandlock && context.scope.sandbox === "landlock")
    return { outcome: "untried", detail: "the Landlock sandbox is known not to allow it" };
  const failure = await runInside(context, line, network);
  if (failure === undefined) return isForbidden ? { outcome: "failed", detail: "the sandbox allowed it" } : PASSED;
  const { workspace: cwd, environment: env } = context.scope;
  const options = { cwd, env, extendEnv: false, stdin: "ignore", timeout: TIMEOUT_MS, reject: false } as const;
  const outside = await execa("/bin/sh", ["-c", line], options);
  if (outside.failed) return { outcome: "untried", detail: "its command fails outside the sandbox too" };
  return isForbidden ? PASSED : { outcome: "failed", detail: failure };
}

/** Returns why the command failed, or undefined if it succeeded. */
async function runInside(
  { sandboxes, scope }: ProbeContext,
  line: string,
  network = false,
): Promise<string | undefined> {
  let output = "";
  const onOutput = (chunk: Buffer): void => {
    output = (output + chunk).slice(-KEPT_OUTPUT_CHARS);
  };
  const sandbox = Sandbox.create({ kind: scope.sandbox, writable: true, network });
  const ending = await sandboxes.run(scope, sandbox, "session", { line, timeoutMs: TIMEOUT_MS, onOutput });
  if (ending.how !== "exited") throw new Error("its command did not end");
  return ending.exitCode === 0 ? undefined : toPrintable(output).trim() || `exit code ${ending.exitCode}`;
}

async function probePipedProgram({ sandboxes, scope }: ProbeContext): Promise<Verdict> {
  const audience = { kind: "server", commands: [] } as const;
  const sandbox = await sandboxes.openIsolated(scope, Sandbox.create({ kind: scope.sandbox }), { audience });
  // dd gathers the whole message, and sends it back in one write.
  const program = startPipedProgram(sandbox, ["dd", `obs=${LARGE_MESSAGE_BYTES}`], {});
  const timer = setTimeout(program.close, TIMEOUT_MS);
  let bytes = 0;
  program.output.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes >= LARGE_MESSAGE_BYTES) void program.close();
  });
  // Some versions of dd write a full block only when more input follows.
  program.input.write(Buffer.alloc(LARGE_MESSAGE_BYTES + 1));
  await program.ended;
  clearTimeout(timer);
  return verdictOf(bytes >= LARGE_MESSAGE_BYTES ? undefined : `only ${bytes} bytes came back`);
}

async function probeTask(context: ProbeContext): Promise<Verdict> {
  const { sandboxes, scope } = context;
  const serve =
    "net.createServer().listen(0, '127.0.0.1', function () { console.log('port %d.', this.address().port); })";
  const line = `[ -t 0 ] && : </dev/tty && ${runNode(serve)}`;
  const task = await sandboxes.openForTask(scope, Sandbox.create({ kind: scope.sandbox }));
  try {
    let output = "";
    const port = await new Promise<string | undefined>((resolve, reject) => {
      const onOutput = (chunk: Buffer): void => {
        output += chunk;
        const announced = /^port (\d+)\./m.exec(output)?.[1];
        if (announced) resolve(announced);
      };
      task.run({ line, timeoutMs: TIMEOUT_MS, onOutput }).then(() => resolve(undefined), reject);
    });
    if (!port) return verdictOf(toPrintable(output).trim() || "the task has no terminal");
    // On macOS a new sandbox closes the ports that are already in use, except a task's. So the probe starts a new one.
    if (scope.session) await sandboxes.closeIdle(scope.session);
    return verdictOf(await runInside(context, connectTo(Number(port))));
  } finally {
    await task.close();
  }
}

/** Undo and diff read the workspace through a FileTree, which must not find the file under its old spelling. */
async function probeRespelling(context: ProbeContext): Promise<Verdict> {
  const failure = await runInside(context, "mv Spelling spelling");
  const tree = new FileTree(context.fixture.workspace);
  const isSeen = tree.stat("spelling") && !tree.stat("Spelling");
  return verdictOf(failure ?? (isSeen ? undefined : "the old spelling is still found"));
}

async function probeCopy({ home, fixture }: ProbeContext): Promise<Verdict> {
  const scratch = makeScratchDirectory(home);
  try {
    const original = join(fixture.root, "private");
    const text = readFileSync(join(original, "file"), "utf8");
    await copyTree([original], join(scratch, "copy"));
    writeFileSync(join(original, "file"), "changed");
    if (readFileSync(join(scratch, "copy/file"), "utf8") !== text) return verdictOf("the copy differs");
    return { ...PASSED, detail: `Qi's home ${canCloneIn(scratch) ? "has" : "has no"} copy-on-write clones` };
  } finally {
    await removeTree(scratch);
  }
}

function verdictOf(failure: string | undefined): Verdict {
  return failure === undefined ? PASSED : { outcome: "failed", detail: failure };
}

function toFailure(error: unknown): Verdict {
  logIfBug(error);
  return verdictOf(messageOf(error));
}
