// Carries out the core's commands, each by calling other services, and turns the answer into an input.
import { setTimeout as sleep } from "node:timers/promises";
import type { RunStarted } from "../proto/gen/qi/v1/events.ts";
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { Supplies } from "../proto/gen/qi/v1/kernel.ts";
import { type Preview, Survey, type Trace } from "../proto/gen/qi/v1/types.ts";
import { explain, isLost, isStale, persist } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { sha256 } from "../proto/runtime/hash.ts";
import type { Conversation } from "./conversation.ts";
import type { Command } from "./core/commands.ts";
import type { Input } from "./core/record.ts";
import type { Peers } from "./peers.ts";
import { knownResult } from "./recover.ts";
import type { Session } from "./session.ts";

/** How long a client has to come back after the kernel or the gateway was restarted. */
export const CLIENT_GRACE_MS = 10_000;
const POLL_MS = 100;

export interface Workplace {
  peers: Peers;
  session: Session;
  settings: RunStarted;
  conversation: Conversation;
  /** Absent from a kernel's restart until the client is back. */
  supplies?: Supplies;
  preview(preview: Preview): void;
}

type Of<Kind> = Extract<Command, { kind: Kind }>;

export function perform(command: Command, at: Workplace, signal: AbortSignal): Promise<Input> {
  switch (command.kind) {
    case "generate":
      return generate(command, at, signal);
    case "authorize":
      return authorize(command, at, signal);
    case "execute":
      return execute(command, at, signal);
    case "recover":
      return recover(command, at, signal);
    case "cancel":
      return cancel(command, at, signal);
    case "survey":
      return survey(command, at, signal);
  }
}

async function generate({ key, waitMs, handoff }: Of<"generate">, at: Workplace, signal: AbortSignal): Promise<Input> {
  if (waitMs > 0) await sleep(waitMs, undefined, { signal });
  const { handle } = await supplied(at, signal);
  const { model, effort } = required(at.settings.options, "options");
  const request = { handle, model, effort, forbidTools: handoff };
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const { news } = await persist(() => at.conversation.ask(request, at.preview, signal), signal);
    if (news?.$case === "reply") return { kind: "replied", key, reply: news.value };
    if (news?.$case !== "fault") throw new Error("The gateway gave no answer.");
    if (news.value.kind !== "no_handle" || waitedMs >= CLIENT_GRACE_MS)
      return { kind: "faulted", key, fault: news.value };
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function authorize({ action, call }: Of<"authorize">, at: Workplace, signal: AbortSignal): Promise<Input> {
  await supplied(at, signal);
  const trace = traceOf(at, action);
  const preparation = await persist(() => at.peers.prepare({ scope: scopeOf(at), call, trace }, signal), signal);
  const answer = required(preparation.answer, "the executor's answer");
  if (answer.$case === "refusal") return { kind: "refused", action, result: answer.value };
  const request = {
    session: at.session.ref.id,
    action,
    prepared: answer.value,
    authority: at.settings.authority,
    trace,
  };
  const decision = await persist(() => at.peers.decide(request, signal), signal);
  return { kind: "decided", action, prepared: answer.value, decision };
}

/** The one request that is never sent twice. */
async function execute(
  { action, call, prepared, grant }: Of<"execute">,
  at: Workplace,
  signal: AbortSignal,
): Promise<Input> {
  const seen = prepared.resources.flatMap(({ name }) => {
    const hash = at.session.freshness.seen.get(name);
    return hash === undefined ? [] : { path: name, hash };
  });
  const scope = scopeOf(at, prepared.capability === "verify" ? at.session.history.unaccepted(true) : undefined);
  try {
    const { news } = await at.peers.execute(
      { scope, action, call, grant, seen, trace: traceOf(at, action) },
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
    () => at.peers.executor.takeSurvey(scopeOf(at, at.session.history.unaccepted(false)), { signal }),
    signal,
  ).catch((error) => Survey.create({ problem: explain(error) }));
  return { kind: "surveyed", key, survey: taken };
}

/** If no client comes back, the driver stops the Run, which aborts this wait. */
async function supplied(at: Workplace, signal: AbortSignal): Promise<Supplies> {
  while (!at.supplies) await sleep(POLL_MS, undefined, { signal });
  return at.supplies;
}

function scopeOf({ session, settings, supplies }: Workplace, manifests?: string[]): Scope {
  const { request, checks, options, errand } = settings;
  return {
    session: session.ref,
    stretch: request,
    workspace: session.summary.workspace,
    environment: supplies?.environment ?? {},
    checks,
    checkFiles: manifests && options?.checkFiles,
    manifests: manifests ?? [],
    errand: errand !== undefined,
  };
}

/** The id follows from the Action's name, so one trace holds all of it across a restart. */
export function traceOf({ session, settings }: Workplace, action: string): Trace | undefined {
  const endpoint = settings.options?.otlpEndpoint;
  return endpoint ? { endpoint, id: sha256(`${session.ref.id} ${action}`).slice(0, 32) } : undefined;
}
