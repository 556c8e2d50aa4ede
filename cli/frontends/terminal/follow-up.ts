// The forms that open when a Run ends and needs a decision from the user. A "review" here is the user's own: of a
// plan, of a goal's result, or of changes to a check's own files.

import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import { findSession, type IndeterminateEffect, readIndeterminateEffect } from "../../client/sessions.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { describeSummary } from "../../view/changes.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { showDiff } from "./commands/changes.ts";
import { goalCommand } from "./commands/goal.ts";
import { reviewPlan } from "./commands/plan.ts";
import type { ClientContext } from "./context.ts";
import { alertAndChoose, toNotice } from "./forms.ts";

const OUTPUT_TAIL_LINES = 6;
const MAX_LISTED_CHANGES = 12;
const GRANT_OPTIONS = ["grantAndRetry", "notNow"] as const;

/** What the model is told after each answer that the user can give about an indeterminate effect. */
const INSTRUCTIONS = { itCompleted: "Do not run it again.", runAgain: "Run it again.", skipIt: "Leave it out." };

export async function followUpOnRun(client: ClientContext, { ended, wantedFlags }: RunEnding): Promise<void> {
  if (ended.unreconciled.length > 0) {
    const { unreconciled } = await findSession(client.qi, client.session.id);
    if (unreconciled[0]) return reconcile(client, unreconciled[0]);
  } else if (ended.status === "cancelled") return;
  if (ended.reason === "review") return review(client, describeReview(client, ended));
  if (ended.reason === "question") return askParkedQuestion(client);
  if (isUserOperation(client.session.timeline.run)) return offerToRunUnsandboxed(client);
  // `wantedFlags` lists the flags that would have allowed the Run's denied calls.
  const missingCapabilities = CAPABILITIES.filter(
    (name) => wantedFlags.includes(`--allow ${name}`) && !client.setup.resolve().allow.includes(name),
  );
  if (missingCapabilities.length > 0 && client.mode === "agent") await offerGrants(client, missingCapabilities);
}

/** Reopens a form that the user postponed: the one for the indeterminate `action` if given, or else the review. */
export function followUpOnParkedRun(client: ClientContext, action: string | undefined): Promise<void> {
  const ended = client.session.timeline.summary.ending?.ended;
  return action ? reconcile(client, action) : review(client, ended ? describeReview(client, ended) : []);
}

/**
 * Asks for an answer and resumes the parked Run with it. An ordinary message would start a new Run and abandon any
 * workflow in progress.
 */
export async function askParkedQuestion(client: ClientContext): Promise<void> {
  const { ui, session } = client;
  const prompt = await ui.askForText({
    title: client.say("answerToGoOn"),
    unprompted: true,
    signal: session.followUpSignal,
  });
  if (prompt) session.start({ resume: true, prompt }, { text: prompt });
}

/** Shows why a Run waits for a review, with the changes to the check's own files if those are the reason. */
function describeReview({ language }: ClientContext, ended: RunEnding["ended"]): Entry[] {
  const message = describeProblem(ended, language);
  const diffs = ended.checks.flatMap(({ diff }): Entry[] => (diff ? [{ kind: "diff", text: diff }] : []));
  return message ? [notice(message), ...diffs] : diffs;
}

async function review(client: ClientContext, body: Entry[]): Promise<void> {
  const { qi, session } = client;
  const { summary, plan, lastRun } = await qi.retrying(() => qi.kernel.getSession({ session: session.id }));
  // Another terminal may have completed the review meanwhile.
  if (summary?.reason !== "review" || session.live) return;
  if (asKind(lastRun, "goal")) return reviewGoal(client, body);
  return plan ? reviewPlan(client, plan, { unprompted: true }) : reviewCheckChanges(client, body);
}

async function reviewGoal(client: ClientContext, body: Entry[]): Promise<void> {
  const optionIds = ["showDiff", "goalAccept", "goalMissing", "notNow"] as const;
  for (;;) {
    const chosen = await alertAndChoose(client, client.say("goalMet"), body, optionIds);
    if (!chosen || chosen === "notNow") return;
    if (chosen === "goalAccept") return goalCommand(client, "accept");
    if (chosen === "showDiff") {
      await client.runAndShowErrors(() => showDiff(client, ""));
      continue;
    }
    const prompt = await client.ui.askForText({ title: client.say("whatIsMissing") });
    if (prompt) return client.session.start({ resume: true, prompt });
  }
}

async function reviewCheckChanges(client: ClientContext, body: Entry[]): Promise<void> {
  for (;;) {
    const chosen = await alertAndChoose(client, client.say("reviewCheck"), body, ["showDiff", "accept", "notNow"]);
    if (chosen === "accept") client.session.start({ resume: true, accept: true });
    if (chosen !== "showDiff") return;
    await client.runAndShowErrors(() => showDiff(client, ""));
  }
}

/** Asks the user how an indeterminate effect ended, records the answer, and resumes the model's work. */
async function reconcile(client: ClientContext, action: string): Promise<void> {
  const { qi, session } = client;
  const effect = await readIndeterminateEffect(qi, session.id, action);
  if (session.live) return;
  const optionIds = ["lookFirst", "itCompleted", "runAgain", "skipIt"] as const;
  const chosen = await alertAndChoose(client, client.say("unknownEffect"), describeEffect(client, effect), optionIds);
  if (!chosen) return;
  if (chosen === "lookFirst") return session.start({ prompt: client.say("lookPrompt", effect.command) });
  const outcome = chosen === "itCompleted" ? "completed" : "failed";
  await qi.kernel.reconcile({ session: session.id, action, outcome });
  await session.catchUp();
  const { run, summary: lastRun } = session.timeline;
  if (isUserOperation(run)) return;
  // If the user had the model investigate first, that Run is the latest and has completed, so start a new one.
  const resume = lastRun.ending?.ended.status !== "completed";
  session.start({ prompt: `${INSTRUCTIONS[chosen]} Then carry on with the task.`, resume });
}

function describeEffect(client: ClientContext, { command, output, changes, summary }: IndeterminateEffect): Entry[] {
  const entries: Entry[] = [{ kind: "command", text: command }];
  // Skip the two header lines that executor/action/recover.ts puts before the command's own output.
  const tail = output.split("\n").slice(2).slice(-OUTPUT_TAIL_LINES).join("\n");
  if (tail.trim()) entries.push({ kind: "output", text: tail });
  const paths = changes.slice(0, MAX_LISTED_CHANGES).map(({ path }) => path);
  if (paths.length > 0) entries.push(notice(["changed", changes.length, paths.join(", ")]));
  return [...entries, ...describeSummary(client.say, summary).map(toNotice)];
}

/** If the sandbox just blocked the user's own shell command, this offers to rerun it outside the sandbox. */
async function offerToRunUnsandboxed(client: ClientContext): Promise<void> {
  const { qi, session } = client;
  const { run, settled } = session.timeline;
  if (!run || !asKind(run, "command") || !session.hasStartedRun || qi.deployed) return;
  const result = settled.at(-1)?.result;
  if (!result?.blocked && result?.code !== "OUTSIDE_SANDBOX") return;
  const command = run.prompt.slice("!".length);
  const body: Entry[] = [{ kind: "command", text: command }];
  if (result.blocked) body.push(notice(["ranInSandbox"]));
  body.push(notice(["leavesSandbox"], "caution"));
  const chosen = await alertAndChoose(client, client.say("approveUnsandboxed"), body, ["runOutside", "notNow"]);
  if (chosen === "runOutside") client.session.start({ command, unsandboxed: true });
}

async function offerGrants(client: ClientContext, missingCapabilities: readonly string[]): Promise<void> {
  const names = missingCapabilities.join(", ");
  // The network lets data out, which no undo takes back, so Enter alone must not grant it.
  const optionIds = missingCapabilities.includes("network") ? GRANT_OPTIONS.toReversed() : GRANT_OPTIONS;
  const chosen = await alertAndChoose(client, client.say("wantedGrant", names), [], optionIds);
  if (chosen !== "grantAndRetry") return;
  client.setup.add({ capabilities: Object.fromEntries(missingCapabilities.map((name) => [name, true])) });
  client.session.start({ prompt: client.say("retryPrompt", names) });
}
