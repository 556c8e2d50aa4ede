// Runs a `codeact` program, which is JavaScript that the model wrote to script its tool calls. The program has neither
// the workspace nor a network. It can only request tool calls, which are relayed to the kernel.

import { mkdirSync } from "node:fs";
import { createInterface } from "node:readline";
import * as z from "zod";
import { escapePattern } from "../../proto/domain/path-patterns.ts";
import { failureResult } from "../../proto/domain/results.ts";
import { type ProgramInput, type ProgramOutput, Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy, type Result, Sandbox, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { sessionDirectory, statePath } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { Artifacts } from "../base/artifacts.ts";
import { resultOfError } from "../base/error-result.ts";
import { MAX_PIPED_LINE_BYTES, PROGRAM_HEAP_MIB, PROGRAM_TIME_MS } from "../base/limits.ts";
import { completedResult } from "../base/results.ts";
import { Masker } from "../process/masker.ts";
import { OutputCapture } from "../process/output.ts";
import { type PipedProgram, startPipedProgram } from "../process/piped-program.ts";
import type { ExecutorDeps } from "./deps.ts";

/** The program starts in this directory, which has nothing in it. */
const EMPTY_WORKSPACE = "/run/qi/program";
const NEWLINE = 10;

/**
 * The wrapper script that runs the program inside the sandbox. It speaks JSON Lines: stdin carries the code and then
 * each tool call's result, and stdout carries tool calls, log lines and the final status.
 */
const HARNESS = `
const { format } = require("node:util"), { writeSync } = require("node:fs");
const lines = require("node:readline").createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const hear = async () => JSON.parse((await lines.next()).value);
const say = (news) => { const bytes = Buffer.from(JSON.stringify(news) + "\\n"); for (let at = 0; at < bytes.length; ) at += writeSync(1, bytes, at); };
const show = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 1) ?? ""));
for (const name of ["log", "info", "warn", "error"]) console[name] = (...all) => say({ log: format(...all) });
let last = Promise.resolve();
const call = (tool, args = {}) => (last = last.catch(() => {}).then(async () => {
  say({ tool, arguments: JSON.stringify(args) });
  const { code, output } = await hear();
  if (code) throw Object.assign(new Error(tool + ": " + code + ": " + output), { code, output });
  return output;
}));
const tools = new Proxy({}, { get: (_, tool) => (args) => call(String(tool), args) });
const fail = (error) => { say({ log: String(error), end: "failed" }); process.exit(); };
process.on("unhandledRejection", fail);
hear().then((code) => new (async () => {}).constructor("tools", code)(tools))
  .then(async (value) => { await last.catch(() => {}); say({ log: show(value), end: "completed" }); process.exit(); }, fail);
`;

/** A line from the harness. The program can forge one, so it is untrusted input. */
const ProgramMessage = z
  .object({ log: z.string(), tool: z.string(), arguments: z.string(), end: z.string() })
  .partial();

export async function* runProgram(
  deps: ExecutorDeps,
  stream: AsyncIterable<ProgramInput>,
  signal: AbortSignal,
): AsyncGenerator<ProgramOutput> {
  const inputs = stream[Symbol.asyncIterator]();
  const first: ProgramInput = (await inputs.next()).value;
  const start = required(first.start, "start");
  const scope = required(start.scope, "scope");
  const call = required(start.call, "call");
  const session = required(scope.session, "session");
  // The kernel prepared this call. The tool name and the arguments' hash are set here, so that the grant matches only
  // if it was issued for `codeact` with exactly this code.
  const prepared = { ...required(first.prepared, "prepared"), tool: "codeact", argumentsHash: sha256(call.arguments) };
  const { sandbox } = await deps.grants.check(start, () => ({ prepared }));
  const capture = new OutputCapture();
  const masker = new Masker(scope.secrets, (chunk) => capture.add(chunk));
  let ending: Result;
  let piped: PipedProgram | undefined;
  const stop = (): void => void piped?.close();
  signal.addEventListener("abort", stop);
  try {
    piped = await startProgram(deps, scope, sandbox);
    signal.throwIfAborted();
    piped.input.write(`${JSON.stringify(JSON.parse(call.arguments).code)}\n`);
    ending = yield* relayCalls(piped, inputs, (text) => masker.add(Buffer.from(`${text}\n`)));
  } catch (error) {
    ending = resultOfError(error);
  } finally {
    await piped?.close();
  }
  masker.finish();
  const secrets = await deps.secrets.forCall(scope, prepared);
  const artifacts = new Artifacts(sessionDirectory(deps.home, session));
  const { output, artifact, masked } = await capture.finish({ artifacts, secrets });
  const result = { ...ending, artifact, masked, output: `${output}\n${ending.output}`.trim() };
  yield { update: { $case: "result", value: await secrets.maskResult(result) } };
}

/** Starts the harness in a sandbox that shows none of the Run's files, even if the Run's commands are not sandboxed. */
async function startProgram({ home, sandboxes }: ExecutorDeps, scope: Scope, granted: Sandbox): Promise<PipedProgram> {
  const { policy = Policy.create(), environment, origin, session } = scope;
  // `local` is the sandbox of the machine itself, which is bubblewrap on Linux.
  const kind = granted.kind === "docker" || granted.kind === "landlock" ? granted.kind : "local";
  const empty = statePath(home, "empty");
  mkdirSync(empty, { recursive: true, mode: 0o700 });
  const hidden = [origin, ...policy.mounts.map(({ path }) => path)].map(escapePattern);
  const bareScope = Scope.create({
    session,
    origin: EMPTY_WORKSPACE,
    workspace: empty,
    environment: { PATH: environment.PATH ?? "", HOME: environment.HOME ?? "" },
    policy: { container: policy.container, sensitive: policy.sensitive, denyRead: [...policy.denyRead, ...hidden] },
  });
  // The audience `server` is the one for the user's own programs. Here it makes the sandbox show Node's own files.
  const audience = { kind: "server", commands: [quote(process.execPath)] } as const;
  const isolated = await sandboxes.openIsolated(bareScope, Sandbox.create({ kind }), { audience });
  const node = kind === "docker" ? "node" : process.execPath;
  return startPipedProgram(isolated, [node, `--max-old-space-size=${PROGRAM_HEAP_MIB}`, "-e", HARNESS], {});
}

/**
 * Relays the program's tool calls to the kernel and their results back, and returns how the program ended. Time spent
 * waiting for a tool does not count towards the program's time limit.
 */
async function* relayCalls(
  piped: PipedProgram,
  inputs: AsyncIterator<ProgramInput>,
  log: (text: string) => void,
): AsyncGenerator<ProgramOutput, Result> {
  let remainingMs = PROGRAM_TIME_MS;
  let runningSinceMs = Date.now();
  let lineBytes = 0;
  let forcedFailure: Result | undefined;
  const failProgram = (code: string, why: string): void => {
    forcedFailure ??= failureResult("failed", code, why);
    void piped.close();
  };
  const startTimer = (): NodeJS.Timeout =>
    setTimeout(failProgram, remainingMs, "TIMEOUT", `[stopped after ${PROGRAM_TIME_MS} ms of its own time]`);
  const lines = createInterface({ input: piped.output });
  piped.output.on("data", (chunk: Buffer) => {
    lineBytes = chunk.includes(NEWLINE) ? 0 : lineBytes + chunk.length;
    if (lineBytes <= MAX_PIPED_LINE_BYTES) return;
    failProgram("PROGRAM_FAILED", `[stopped, as one call or line of output is over ${MAX_PIPED_LINE_BYTES >> 20} MiB]`);
    piped.output.destroy();
  });
  void piped.ended.then(() => lines.close());
  let timer = startTimer();
  try {
    for await (const line of lines) {
      const update = parseMessage(line);
      if (update.log) log(update.log);
      if (update.end) {
        return update.end === "completed" ? completedResult("") : failureResult("failed", "PROGRAM_FAILED", "");
      }
      if (update.tool === undefined || forcedFailure) continue;
      clearTimeout(timer);
      remainingMs -= Date.now() - runningSinceMs;
      // Pausing applies backpressure, so output that is printed during the tool call is not buffered in memory.
      lines.pause();
      yield { update: { $case: "call", value: ToolCall.create(update) } };
      const { code, output } = required<Result>((await inputs.next()).value?.result, "the call's result");
      piped.input.write(`${JSON.stringify({ code, output })}\n`);
      lines.resume();
      runningSinceMs = Date.now();
      timer = startTimer();
    }
    return forcedFailure ?? failureResult("failed", "PROGRAM_FAILED", await piped.ended);
  } finally {
    clearTimeout(timer);
  }
}

function parseMessage(line: string): z.infer<typeof ProgramMessage> {
  try {
    return ProgramMessage.parse(JSON.parse(line));
  } catch {
    // The program wrote directly to stdout, bypassing the harness.
    return { log: line };
  }
}
