// Runs children for an Action. Each one's id follows from the Action, so after a crash this is simply
// done again: it finds those that exist, starts the rest, and records nothing twice.
import { isDeepStrictEqual } from "node:util";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";
import { Attached, type Delivery } from "../../proto/gen/qi/v1/executor.ts";
import { DriveRequest, Supplies } from "../../proto/gen/qi/v1/kernel.ts";
import type { Authority, Check, Result, RunOptions, SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { explain, persist } from "../../proto/runtime/connect.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { sha256 } from "../../proto/runtime/hash.ts";
import { worktreePath } from "../../proto/runtime/paths.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { granted } from "../context/prompt.ts";
import { overspent } from "../core/loop.ts";
import { fromRuntime } from "../core/notes.ts";
import { type Body, isEffect, liveRun } from "../core/state.ts";
import { cancelled, type Launched, launch, seeOut } from "../launch.ts";
import { scopeOf, type Workplace } from "../workplace.ts";

const AMENDED = fromRuntime("The user has changed what you may do.");

export interface Briefs {
  tasks: readonly string[];
  readOnly: boolean;
  /** In place of the parent's. */
  options: Partial<RunOptions>;
  checks: Check[];
  note: string;
  /** They get what was attached to the parent's prompt. */
  attached?: boolean;
}

/** One that could not start, or be seen to its end, has only a problem. It is `lost` if an effect's outcome is unknown. */
export type Report = { child: string; lost: boolean } & ({ ended: RunEnded; delivery: Delivery } | { problem: string });

interface Family {
  at: Workplace;
  action: string;
  briefs: Briefs;
  supplies: Supplies;
  stop: AbortSignal;
}

/** Returns once none is live and none has a worktree. */
export async function runChildren(
  at: Workplace,
  action: string,
  given: Briefs,
  signal: AbortSignal,
): Promise<Report[]> {
  const stop = AbortSignal.any([at.stopping, signal]);
  const supplied = await at.supplied(stop).catch(() => Supplies.create());
  const supplies = { ...supplied, secrets: [...at.session.secrets.known] };
  const briefs = { ...given, options: { ...sharesOf(at, given.tasks.length), ...given.options } };
  const all = await Promise.allSettled(
    briefs.tasks.map((task, index) => runChild({ at, action, briefs, supplies, stop }, task, index)),
  );
  return all.map((each) => {
    if (each.status === "rejected") throw each.reason;
    return each.value;
  });
}

/** How the Action ends if the children did not simply run their course. */
export function interruption(at: Workplace, reports: readonly Report[], told = ""): Result | undefined {
  const lost = reports.find((each) => each.lost);
  const unknown = `Qi was interrupted inside a command of child ${lost?.child}. To see which: qi sessions show ${lost?.child}`;
  if (lost) return unmet("indeterminate", "CHILD_INDETERMINATE", `${unknown}\n\n${told}`.trim());
  return at.stopping.aborted ? unmet("cancelled", "RUN_STOPPED", `The Run was stopped.\n\n${told}`.trim()) : undefined;
}

/** What is left of the budgets of money and tokens, in equal parts. */
function sharesOf({ settings, session }: Workplace, count: number): Partial<RunOptions> {
  const { maxCostUsd = 0, maxTokens = 0 } = settings.options ?? {};
  const { spentUsd = 0, spentTokens = 0 } = session.state.run ?? {};
  return {
    maxCostUsd: maxCostUsd && Math.max(maxCostUsd - spentUsd, 0) / count,
    maxTokens: maxTokens && Math.ceil(Math.max(maxTokens - spentTokens, 0) / count),
  };
}

async function runChild(family: Family, task: string, index: number): Promise<Report> {
  const { at, action, stop } = family;
  const { session, peers } = at;
  const child = sha256(`${session.ref.id} ${action} ${index}`).slice(0, 12);
  const ref = { project: session.ref.project, id: child };
  const append = (event: Body): void => at.submit({ kind: "append", events: [event] });
  let launched: Launched;
  try {
    launched = await launchChild(family, ref, task);
  } catch (error) {
    await persist(() => peers.executor.removeWorktree(ref));
    return { child, lost: false, problem: `Not started. ${stop.aborted ? "The Run was stopped." : explain(error)}` };
  }
  const over = new AbortController();
  try {
    const own = worktreePath(at.sessions.home, ref);
    const worktree = launched.driver.session.history.settings?.worktree === own ? own : "";
    if (!session.children.has(child))
      append({ $case: "childStarted", value: { action, child, task, writes: worktree !== "" } });
    keepNarrow(at, launched, worktree, over.signal).catch((error: unknown) => launched.stop(cancelled(explain(error))));
    const { settings, ended } = await seeOut(launched, stop, "Cancelled with its parent.");
    const scope = { ...scopeOf(launched.driver.session, settings, family.supplies), source: at.settings.worktree };
    const delivery = await persist(() => peers.executor.collect({ scope, parent: session.ref, answer: ended.text }));
    const { status, reason, verified, steps, usage, costUsd } = ended;
    const value = { action, child, status, reason, verified, steps, usage, costUsd, changed: delivery.changed };
    if (session.children.get(child) !== "ended") append({ $case: "childEnded", value });
    return { child, lost: ended.unreconciled.length > 0, ended, delivery };
  } catch (error) {
    launched.stop(cancelled(explain(error)));
    await persist(() => peers.executor.removeWorktree(ref)).catch(() => {});
    const { unreconciled, run } = launched.driver.session.state;
    const open = run?.actions.some((each) => each.started && isEffect(each) && !each.result) ?? false;
    return { child, lost: open || unreconciled.length > 0, problem: `Its work is lost. ${explain(error)}` };
  } finally {
    over.abort();
    launched.release();
  }
}

async function launchChild({ at, briefs, supplies, stop }: Family, ref: SessionRef, prompt: string): Promise<Launched> {
  const { session, sessions, settings } = at;
  if (!sessions.lookUp(ref.id)) {
    const refusal = session.children.has(ref.id)
      ? "It was deleted."
      : overspent(required(session.state.run, "the Run"));
    if (refusal) throw new Refusal(refusal);
  }
  const own = worktreePath(sessions.home, ref);
  const [writing, reading] = await Promise.all([narrowed(at, own), narrowed(at, "")]);
  // A copy is made only for a child that could change something in it.
  const writes = !briefs.readOnly && writing.leases.length > reading.leases.length;
  const authority = writes ? writing : reading;
  const alone = { child: true, attended: false, detach: false, memory: false, worktree: writes };
  const options = within(authority, { ...required(settings.options, "options"), ...briefs.options, ...alone });
  const { workspace } = session.summary;
  return launch(
    sessions,
    DriveRequest.create({ session: ref.id, request: ref.id, workspace, prompt, options, supplies }),
    stop,
    {
      authority,
      parent: session.ref.id,
      source: settings.worktree,
      checks: briefs.checks,
      note: briefs.note,
      attach: async (): Promise<Attached[]> => (briefs.attached ? share(at, ref) : []),
    },
  );
}

function narrowed(at: Workplace, worktree: string): Promise<Authority> {
  const request = { authority: at.settings.authority, workspace: at.scope().workspace, worktree };
  return persist(() => at.peers.broker.narrow(request));
}

/** People are shown a Run's options, so they say no more than its authority does. */
function within(authority: Authority, options: RunOptions): RunOptions {
  return { ...options, mode: authority.mode, allow: options.allow.filter((name) => granted(authority, name)) };
}

/** What a person takes from the parent, its children lose too. */
async function keepNarrow(at: Workplace, { driver }: Launched, worktree: string, over: AbortSignal): Promise<void> {
  for (;;) {
    const known = at.settings;
    const authority = await narrowed(at, worktree);
    const run = liveRun(driver.session.state);
    if (!run || run.stopping) return;
    if (!isDeepStrictEqual(authority, run.settings.authority)) {
      const options = within(authority, required(run.settings.options, "options"));
      driver.submit({ kind: "amend", amendment: { options, authority, briefing: AMENDED } });
    }
    await at.until(() => known !== at.settings, over);
  }
}

async function share({ peers, session, settings }: Workplace, to: SessionRef): Promise<Attached[]> {
  const { attachments, images } =
    session.history.stretches.find((each) => each.settings.run === settings.run)?.settings ?? settings;
  const named = attachments.flatMap((text) => text.match(/(?<=artifact:\/\/)[0-9a-f]{64}/g) ?? []);
  const artifacts = [...named, ...images.flatMap(({ original, prepared }) => [original, prepared])];
  await persist(() => peers.executor.share({ from: session.ref, to, artifacts }));
  return attachments.map((text, index) => Attached.create({ text, image: images[index] }));
}
