// Carries out the core's commands by calling other services, and turns each answer into an input for the core.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { failureResult } from "../../proto/domain/results.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { ActionProposer, Authority, FileVersion, PreparedCall, Result } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { isConnectionLost, isStaleGrant } from "../../proto/rpc/errors.ts";
import { required } from "../../proto/sys/errors.ts";
import type { Command, CommandOf } from "../core/commands.ts";
import type { Input, InputOf } from "../core/inputs.ts";
import { toolListsOf } from "../core/kinds/workflow.ts";
import { MAX_READ_LOSSES } from "../core/limits.ts";
import { generate } from "../step/generate.ts";
import { isKernelTool, prepareKernelCall, runKernelCall } from "../tools/calls.ts";
import { gatherDeliveryFacts } from "./delivery.ts";
import { unmaskKnownValues } from "./masking.ts";
import { resultInJournal } from "./recover.ts";
import type { RunContext } from "./run-context.ts";
import { toolContextOf } from "./tool-context.ts";

const CANCEL_AGAIN_MS = 100;
/** Timers stand still while the machine is asleep, so a wait looks at the clock this often. */
const CLOCK_POLL_MS = 5000;
/** A Run that waits for longer than this gives up its sandbox meanwhile. */
const LONG_WAIT_MS = 30_000;

export async function dispatch(command: Command, run: RunContext, signal: AbortSignal): Promise<Input> {
  switch (command.kind) {
    case "generate":
      return generate(command, run, signal);
    case "wait":
      return wait(command, run, signal);
    case "authorize":
      return authorize(command, run, signal);
    case "execute":
      return execute(command, run, signal);
    case "awaitUser":
      // The answer comes as an input of its own, after which the driver abandons this command.
      await once(signal, "abort");
      return { kind: "wake" };
    case "recover":
      return recover(command, run, signal);
    case "cancel":
      return cancel(command, run, signal);
    case "diff":
      return { kind: "diffed", key: command.key, workspaceDiff: await run.diffWorkspace(signal) };
  }
}

async function wait({ key, untilMs }: CommandOf<"wait">, run: RunContext, signal: AbortSignal): Promise<Input> {
  // An executor that cannot be reached has no sandboxes left.
  if (untilMs - Date.now() > LONG_WAIT_MS) await run.peers.executor.closeSandbox(run.session.ref).catch(() => {});
  while (Date.now() < untilMs) await sleep(Math.min(untilMs - Date.now(), CLOCK_POLL_MS), undefined, { signal });
  return { kind: "waited", key };
}

/** Has the call prepared by the service that owns its tool, and then decided by the broker. */
async function authorize(command: CommandOf<"authorize">, run: RunContext, signal: AbortSignal): Promise<Input> {
  const { action, call, by, authority, amendmentCount } = command;
  await run.awaitCredentials(signal);
  const trace = run.spans?.traceOf(action);
  const scope = scopeForAction(run.scope(), authority, by);
  const preparation = isKernelTool(call, run.settings)
    ? prepareKernelCall(call, scope.workspace)
    : await retryWhileUnavailable(() => run.peers.prepare({ scope, call, trace }, signal), signal);
  const answer = required(preparation.answer, "the executor's answer");
  if (answer.$case === "refusal") return { kind: "refused", action, result: answer.value };

  const prepared = answer.value;
  const { attended = false, asks } = run.settings.options ?? {};
  const tools = isProposedByModel(by) ? toolListsOf(run.settings) : [];
  const request = { session: run.session.ref.id, action, prepared, authority, trace, attended, asks, tools };
  const decision = await retryWhileUnavailable(() => run.peers.decide(request, signal), signal);
  const decided = { kind: "decided", action, prepared, decision, amendmentCount, branch: preparation.branch } as const;
  const asksToWrite = decision.denial?.wants && prepared.capability === "write";
  return asksToWrite ? addDiffForUser(decided, command, scope, run, signal) : decided;
}

/** The user is shown the exact change, and is not asked about one that could not be made. */
async function addDiffForUser(
  decided: InputOf<"decided">,
  { action, call }: CommandOf<"authorize">,
  scope: Scope,
  run: RunContext,
  signal: AbortSignal,
): Promise<Input> {
  const request = { scope, call, seen: seenVersions(run, decided.prepared) };
  let result: Result;
  try {
    result = await retryWhileUnavailable(() => run.peers.executor.rehearse(request, { signal }), signal);
  } catch (error) {
    if (isStaleGrant(error)) return { kind: "wake" };
    throw error;
  }
  if (result.outcome !== "completed") return { kind: "refused", action, result };
  return { ...decided, diff: unmaskKnownValues(result, run.session.transcript).diff, wholeFiles: result.wholeFiles };
}

/** If the reply is lost, this request is not sent again. The core asks for a recovery instead. */
async function execute(command: CommandOf<"execute">, run: RunContext, signal: AbortSignal): Promise<Input> {
  const { action, call, by, prepared, grant, authority } = command;
  if (isKernelTool(call, run.settings))
    return runKernelCall(call, toolContextOf(run, action, signal, { call, prepared, grant }));
  const isDelivery = prepared.capability === "deliver";
  const needsRecordings = isDelivery || prepared.capability === "verify";
  const recordings = needsRecordings ? run.session.history.unacceptedRecordings({ withLive: true }) : undefined;
  const request = {
    scope: scopeForAction(run.scope(recordings), authority, by),
    action,
    call,
    grant,
    subject: prepared.capability === "hook" ? hookInput(run, action) : "",
    delivery: isDelivery ? gatherDeliveryFacts(run.session) : undefined,
    seen: seenVersions(run, prepared),
    toldInstructions: [...run.session.state.toldInstructions],
    trace: run.spans?.traceOf(action),
  };
  try {
    const last = await run.peers.execute(request, signal, ({ update }) => {
      if (update?.$case === "output") run.showPreview({ kind: "output", text: update.value });
      return update?.$case === "output";
    });
    return last.update?.$case === "result" ? { kind: "settled", action, result: last.update.value } : { kind: "wake" };
  } catch (error) {
    if (isConnectionLost(error) && prepared.capability === "read") return retryLostRead(action, run);
    if (isConnectionLost(error) || isStaleGrant(error)) return { kind: "wake" };
    throw error;
  }
}

/** A read runs again, but not for ever, since it may be what kills the executor that other Sessions use too. */
function retryLostRead(action: string, { lostReads }: RunContext): Input {
  const count = (lostReads.get(action) ?? 0) + 1;
  lostReads.set(action, count);
  if (count < MAX_READ_LOSSES) return { kind: "wake" };
  const message = `Qi's executor died in this call ${count} times. Do without it.`;
  return { kind: "settled", action, result: failureResult("failed", "INTERRUPTED", message) };
}

/** Learns what became of an effect whose reply was lost: from the journal, or else from the executor. */
async function recover({ action, call }: CommandOf<"recover">, run: RunContext, signal: AbortSignal): Promise<Input> {
  if (isKernelTool(call, run.settings)) return runKernelCall(call, toolContextOf(run, action, signal));
  const { journal, executor } = run.peers;
  const session = run.session.ref;
  const result = await retryWhileUnavailable(async () => {
    const effect = await journal.resolve({ session, action }, { signal });
    return resultInJournal(effect) ?? executor.recover({ session, effect, scope: run.scope() }, { signal });
  }, signal);
  return { kind: "settled", action, result };
}

/** A cancel can reach the executor before its Action does, so the core repeats it until the Action has settled. */
async function cancel(
  { action }: CommandOf<"cancel">,
  { peers, session }: RunContext,
  signal: AbortSignal,
): Promise<Input> {
  await retryWhileUnavailable(() => peers.executor.cancel({ session: session.ref, action }, { signal }), signal);
  await sleep(CANCEL_AGAIN_MS, undefined, { signal });
  return { kind: "wake" };
}

/** An Action may have an authority that the user gave it alone. */
function scopeForAction(scope: Scope, authority: Authority | undefined, by: ActionProposer): Scope {
  const sandbox = authority?.sandbox ?? "no_kind";
  return { ...scope, policy: authority?.policy, sandbox, allowsInternalTools: !isProposedByModel(by) };
}

function isProposedByModel(by: ActionProposer): boolean {
  return by === "model" || by === "program";
}

/** Returns the JSON that a hook gets on its standard input. */
function hookInput({ session }: RunContext, hookAction: string): string {
  const { actions = [], text } = session.state.run ?? {};
  const { hook: when, about } = actions.find(({ id }) => id === hookAction) ?? {};
  const { call, result } = actions.find(({ id }) => id === about) ?? {};
  const subject = call ? { tool: call.tool, arguments: call.arguments, output: result?.output } : { answer: text };
  return JSON.stringify({ when, session: session.ref.id, ...subject });
}

/** Returns the call's files as the model last saw them, so that the executor can refuse to overwrite a newer one. */
function seenVersions({ session }: RunContext, { resources }: PreparedCall): FileVersion[] {
  return resources.flatMap(({ name }) => {
    const hash = session.seenFiles.seen.get(name);
    return hash === undefined ? [] : { path: name, hash };
  });
}
