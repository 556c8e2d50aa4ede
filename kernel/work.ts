// Carries out the core's commands, each by calling other services, and turns the answer into an input.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { ActionProposer, Authority, FileVersion, PreparedCall } from "../proto/gen/qi/v1/types.ts";
import { isLost, isStale, persist } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { unmet } from "../proto/runtime/results.ts";
import { toolLists } from "./control/workflow.ts";
import { POLL_MS } from "./conversation.ts";
import type { Command } from "./core/commands.ts";
import { MAX_READ_LOSSES } from "./core/limits.ts";
import type { Input } from "./core/record.ts";
import { unmaskSupplied } from "./masking.ts";
import { knownResult } from "./recover.ts";
import { mismatchOf } from "./schema/answer.ts";
import { tend } from "./tend.ts";
import { prepareOwn, runOwn } from "./tools/calls.ts";
import type { Workplace } from "./workplace.ts";

type Of<Kind> = Extract<Command, { kind: Kind }>;

export function perform(command: Command, at: Workplace, signal: AbortSignal): Promise<Input> {
  switch (command.kind) {
    case "generate":
      return generate(command, at, signal);
    case "authorize":
      return authorize(command, at, signal);
    case "execute":
      return execute(command, at, signal);
    case "await":
      // The answer comes as an input of its own, which ends this.
      return once(signal, "abort").then(() => ({ kind: "wake" }));
    case "recover":
      return recover(command, at, signal);
    case "cancel":
      return cancel(command, at, signal);
    case "survey":
      return at.survey(signal).then((survey) => ({ kind: "surveyed", key: command.key, survey }));
  }
}

async function generate(command: Of<"generate">, at: Workplace, signal: AbortSignal): Promise<Input> {
  const { key, waitMs, handoff, switches } = command;
  if (waitMs > 0) await sleep(waitMs, undefined, { signal });
  const request = { ...(await at.generating(switches, signal)), forbidTools: handoff };
  const tended = await tend(command, at, signal);
  if (tended) return tended;
  const answer = await at.conversation.ask(request, at.preview, signal);
  if ("kind" in answer) return { kind: "faulted", key, fault: answer };
  return { kind: "replied", key, reply: answer, mismatch: await mismatchOf(at.session.state.run, answer) };
}

async function authorize(
  { action, call, by, authority, amendments }: Of<"authorize">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  await at.supplied(signal);
  const trace = at.spans?.of(action);
  const scope = scopeFor(at.scope(), authority, by);
  const preparation =
    prepareOwn(call, at.settings, scope.workspace) ??
    (await persist(() => at.peers.prepare({ scope, call, trace }, signal), signal));
  const answer = required(preparation.answer, "the executor's answer");
  if (answer.$case === "refusal") return { kind: "refused", action, result: answer.value };
  const prepared = answer.value;
  const { attended = false, asks } = at.settings.options ?? {};
  const tools = isModels(by) ? toolLists(at.settings) : [];
  const request = { session: at.session.ref.id, action, prepared, authority, trace, attended, asks, tools };
  const decision = await persist(() => at.peers.decide(request, signal), signal);
  const decided = { kind: "decided", action, prepared, decision, amendments } as const;
  if (!decision.denial?.wants || prepared.capability !== "write") return decided;
  // A person is shown the exact change, and is not asked about one that could not be made.
  const rehearsal = { scope, call, seen: seenOf(at, prepared) };
  const result = await persist(() => at.peers.executor.rehearse(rehearsal, { signal }), signal).catch((error) => {
    if (!isStale(error)) throw error;
  });
  if (!result) return { kind: "wake" };
  return result.outcome === "completed"
    ? { ...decided, diff: unmaskSupplied(result, at.session.transcript).diff }
    : { kind: "refused", action, result };
}

/** An Action may have an authority of its own, which a person gave it alone. */
function scopeFor(scope: Scope, authority: Authority | undefined, by: ActionProposer): Scope {
  return { ...scope, policy: authority?.policy, sandbox: authority?.sandbox ?? "no_kind", errand: !isModels(by) };
}

function isModels(by: ActionProposer): boolean {
  return by === "model" || by === "program";
}

/** What a hook is given on its input. */
function subjectOf({ session: { state, ref } }: Workplace, id: string): string {
  const { actions = [], text } = state.run ?? {};
  const { hook: when, about } = actions.find((each) => each.id === id) ?? {};
  const { call, result } = actions.find((each) => each.id === about) ?? {};
  const rest = call ? { tool: call.tool, arguments: call.arguments, output: result?.output } : { answer: text };
  return JSON.stringify({ when, session: ref.id, ...rest });
}

function seenOf({ session }: Workplace, { resources }: PreparedCall): FileVersion[] {
  return resources.flatMap(({ name }) => {
    const hash = session.freshness.seen.get(name);
    return hash === undefined ? [] : { path: name, hash };
  });
}

/** The one request that is never sent twice. */
async function execute(
  { action, call, by, prepared, grant, authority }: Of<"execute">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  const own = await runOwn(call, { at, action, signal, granted: { call, prepared, grant } });
  if (own) return own;
  const manifests = prepared.capability === "verify" ? at.session.history.unaccepted(true) : undefined;
  const scope = scopeFor(at.scope(manifests), authority, by);
  const subject = prepared.capability === "hook" ? subjectOf(at, action) : "";
  try {
    const { news } = await at.peers.execute(
      { scope, action, call, grant, subject, seen: seenOf(at, prepared), trace: at.spans?.of(action) },
      signal,
      ({ news }) => {
        if (news?.$case === "output") at.preview({ kind: "output", text: news.value });
        return news?.$case === "output";
      },
    );
    return news?.$case === "result" ? { kind: "settled", action, result: news.value } : { kind: "wake" };
  } catch (error) {
    if (isLost(error) && prepared.capability === "read") return lostRead(action, at);
    if (isLost(error) || isStale(error)) return { kind: "wake" };
    throw error;
  }
}

/** A read runs again, but not for ever: it may be what ends the executor, which other Sessions use too. */
function lostRead(action: string, { losses }: Workplace): Input {
  const count = (losses.get(action) ?? 0) + 1;
  losses.set(action, count);
  if (count < MAX_READ_LOSSES) return { kind: "wake" };
  const result = unmet("failed", "INTERRUPTED", `Qi's executor died in this call ${count} times. Do without it.`);
  return { kind: "settled", action, result };
}

async function recover({ action, call }: Of<"recover">, at: Workplace, signal: AbortSignal): Promise<Input> {
  const { peers, session } = at;
  const own = await runOwn(call, { at, action, signal });
  if (own) return own;
  const result = await persist(async () => {
    const effect = await peers.journal.resolve({ session: session.ref, action }, { signal });
    return (
      knownResult(effect) ?? peers.executor.recover({ session: session.ref, effect, scope: at.scope() }, { signal })
    );
  }, signal);
  return { kind: "settled", action, result };
}

/** A cancel can overtake its Action, so the core asks again for as long as that is unsettled. */
async function cancel({ action }: Of<"cancel">, { peers, session }: Workplace, signal: AbortSignal): Promise<Input> {
  await persist(() => peers.executor.cancel({ session: session.ref, action }, { signal }), signal);
  await sleep(POLL_MS, undefined, { signal });
  return { kind: "wake" };
}
