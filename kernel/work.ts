// Carries out the core's commands, each by calling other services, and turns the answer into an input.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type FileVersion, type PreparedCall, Survey } from "../proto/gen/qi/v1/types.ts";
import { explain, isLost, isStale, persist } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import type { Command } from "./core/commands.ts";
import type { Input } from "./core/record.ts";
import { knownResult } from "./recover.ts";

import { CLIENT_GRACE_MS, POLL_MS, type Workplace } from "./workplace.ts";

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
      return survey(command, at, signal);
  }
}

async function generate(
  { key, waitMs, handoff, switches }: Of<"generate">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  if (waitMs > 0) await sleep(waitMs, undefined, { signal });
  const { handle } = await at.supplied(signal);
  const options = required(at.settings.options, "options");
  const { model, effort } = options.backups[switches - 1] ?? options;
  const slot = switches || options.keySlot;
  const request = { handle: slot ? `${handle}/${slot}` : handle, model, effort, forbidTools: handoff };
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const { news } = await persist(() => at.conversation.ask(request, at.preview, signal), signal);
    if (news?.$case === "reply") return { kind: "replied", key, reply: news.value };
    if (news?.$case !== "fault") throw new Error("The gateway gave no answer.");
    if (news.value.kind !== "no_handle" || waitedMs >= CLIENT_GRACE_MS)
      return { kind: "faulted", key, fault: news.value };
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function authorize(
  { action, call, authority, amendments }: Of<"authorize">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  await at.supplied(signal);
  const trace = at.spans?.of(action);
  const scope = { ...at.scope(), policy: authority?.policy };
  const preparation = await persist(() => at.peers.prepare({ scope, call, trace }, signal), signal);
  const answer = required(preparation.answer, "the executor's answer");
  if (answer.$case === "refusal") return { kind: "refused", action, result: answer.value };
  const prepared = answer.value;
  const attended = at.settings.options?.attended ?? false;
  const request = { session: at.session.ref.id, action, prepared, authority, trace, attended };
  const decision = await persist(() => at.peers.decide(request, signal), signal);
  const decided = { kind: "decided", action, prepared, decision, amendments } as const;
  if (!decision.denial?.wants || prepared.capability !== "write") return decided;
  // A person is shown the exact change, and is not asked about one that could not be made.
  const rehearsal = { scope, call, seen: seenOf(at, prepared) };
  const result = await persist(() => at.peers.executor.rehearse(rehearsal, { signal }), signal).catch((error) => {
    if (!isStale(error)) throw error;
  });
  if (!result) return { kind: "wake" };
  return result.outcome === "completed" ? { ...decided, diff: result.diff } : { kind: "refused", action, result };
}

function seenOf({ session }: Workplace, { resources }: PreparedCall): FileVersion[] {
  return resources.flatMap(({ name }) => {
    const hash = session.freshness.seen.get(name);
    return hash === undefined ? [] : { path: name, hash };
  });
}

/** The one request that is never sent twice. */
async function execute(
  { action, call, prepared, grant, authority }: Of<"execute">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  const manifests = prepared.capability === "verify" ? at.session.history.unaccepted(true) : undefined;
  const scope = { ...at.scope(manifests), policy: authority?.policy };
  try {
    const { news } = await at.peers.execute(
      { scope, action, call, grant, seen: seenOf(at, prepared), trace: at.spans?.of(action) },
      signal,
      ({ news }) => {
        if (news?.$case === "output") at.preview({ kind: "output", text: news.value });
        return news?.$case === "output";
      },
    );
    return news?.$case === "result" ? { kind: "settled", action, result: news.value } : { kind: "wake" };
  } catch (error) {
    if (isLost(error) || isStale(error)) return { kind: "wake" };
    throw error;
  }
}

async function recover({ action }: Of<"recover">, { peers, session }: Workplace, signal: AbortSignal): Promise<Input> {
  const result = await persist(async () => {
    const effect = await peers.journal.resolve({ session: session.ref, action }, { signal });
    return knownResult(effect) ?? peers.executor.recover({ session: session.ref, effect }, { signal });
  }, signal);
  return { kind: "settled", action, result };
}

/** A cancel can overtake its Action, so the core asks again for as long as that is unsettled. */
async function cancel({ action }: Of<"cancel">, { peers, session }: Workplace, signal: AbortSignal): Promise<Input> {
  await persist(() => peers.executor.cancel({ session: session.ref, action }, { signal }), signal);
  await sleep(POLL_MS, undefined, { signal });
  return { kind: "wake" };
}

async function survey({ key }: Of<"survey">, at: Workplace, signal: AbortSignal): Promise<Input> {
  const taken = await persist(
    () => at.peers.executor.takeSurvey(at.scope(at.session.history.unaccepted(false)), { signal }),
    signal,
  ).catch((error) => Survey.create({ problem: explain(error) }));
  return { kind: "surveyed", key, survey: taken };
}
