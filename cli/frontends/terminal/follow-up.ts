// What only a person can settle, between Runs: each takes one key.

import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import { findSession, readIndeterminateEffect } from "../../client/sessions.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { listUntrustedFiles } from "../../settings/extensions/found.ts";
import { describeSummary } from "../../view/changes.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { json, revealHidden } from "../../view/text.ts";
import type { Word } from "../../view/words/index.ts";
import { showDiff } from "./commands/changes.ts";
import { goalCommand } from "./commands/goal.ts";
import { reviewPlan } from "./commands/plan.ts";
import type { ClientContext } from "./context.ts";

const OUTPUT_TAIL_LINES = 6;

export async function followUpOnRun(client: ClientContext, { ended, wantedFlags }: RunEnding): Promise<void> {
  if (ended.status === "cancelled" && ended.unreconciled.length === 0) return;
  const [action] = ended.unreconciled.length > 0 ? (await findSession(client.qi, client.session.id)).unreconciled : [];
  if (action) return reconcile(client, action);
  if (ended.reason === "review") return review(client, describeProblem(ended, client.language));
  if (ended.reason === "question") return askParkedQuestion(client);
  if (isUserOperation(client.session.timeline.run)) return offerOutside(client);
  const lacking = CAPABILITIES.filter(
    (name) => wantedFlags.includes(`--allow ${name}`) && !client.setup.resolve().allow.includes(name),
  );
  if (lacking.length > 0 && client.mode === "agent") await offerGrants(client, lacking);
}

/** For what the person put off: an indeterminate effect, or else a review. */
export function followUpOnParkedRun(client: ClientContext, action: string | undefined): Promise<void> {
  return action ? reconcile(client, action) : review(client, "");
}

/** Any other message would start a new Run, and so leave a workflow. */
export async function askParkedQuestion(client: ClientContext): Promise<void> {
  const { ui, session } = client;
  const prompt = await ui.enter({
    title: client.say("answerToGoOn"),
    unprompted: true,
    signal: session.followUpSignal,
  });
  if (prompt) session.start({ resume: true, prompt }, { text: prompt });
}

/** It may have been settled since, in another terminal. */
async function review(client: ClientContext, message: string): Promise<void> {
  const { qi, session } = client;
  const { summary, plan, lastRun } = await qi.retrying(() => qi.kernel.getSession({ session: session.id }));
  if (summary?.reason !== "review" || session.live) return;
  if (asKind(lastRun, "goal")) return reviewGoal(client, message);
  return plan ? reviewPlan(client, plan, true) : reviewCheck(client, message);
}

async function reviewGoal(client: ClientContext, message: string): Promise<void> {
  for (;;) {
    const body = message ? [notice(message)] : [];
    const chosen = await pick(client, client.say("goalMet"), body, ["showDiff", "goalAccept", "goalMissing", "notNow"]);
    if (chosen === "goalAccept") return goalCommand(client, "accept");
    const prompt = chosen === "goalMissing" && (await client.ui.enter({ title: client.say("whatIsMissing") }));
    if (prompt) return client.session.start({ resume: true, prompt });
    if (chosen === "showDiff") await client.showingErrors(() => showDiff(client, ""));
    else if (chosen !== "goalMissing") return;
  }
}

function pick<Picked extends Word>(
  client: ClientContext,
  title: string,
  body: Entry[],
  words: Picked[],
): Promise<Picked | undefined> {
  const options = words.map((value) => ({ label: client.say(value), value }));
  client.ui.alert();
  return client.ui.choose({ title, body, options, unprompted: true, signal: client.session.followUpSignal });
}

async function reconcile(client: ClientContext, action: string): Promise<void> {
  const { qi, session } = client;
  const { command, output, changes, summary } = await readIndeterminateEffect(qi, session.id, action);
  if (session.live) return;
  const tail = output.split("\n").slice(2).slice(-OUTPUT_TAIL_LINES).join("\n");
  const body: Entry[] = [
    { kind: "command", text: command },
    ...(tail.trim() ? [{ kind: "output", text: tail } as const] : []),
    ...(changes.length > 0
      ? [
          notice([
            "changed",
            changes.length,
            changes
              .slice(0, 12)
              .map(({ path }) => path)
              .join(", "),
          ]),
        ]
      : []),
    ...describeSummary(client.say, summary).map(({ text, tone }) => notice(text, tone)),
  ];
  const chosen = await pick(client, client.say("unknownEffect"), body, [
    "lookFirst",
    "itCompleted",
    "runAgain",
    "skipIt",
  ]);
  if (!chosen) return;
  if (chosen === "lookFirst") return session.start({ prompt: client.say("lookPrompt", command) });
  await qi.kernel.reconcile({
    session: session.id,
    action,
    outcome: chosen === "itCompleted" ? "completed" : "failed",
  });
  await session.catchUp();
  const { run, summary: lastRun } = session.timeline;
  if (isUserOperation(run)) return;
  const next = { itCompleted: "Do not run it again.", runAgain: "Run it again.", skipIt: "Leave it out." }[chosen];
  // After a look, the Run that was interrupted is no longer the last.
  session.start({
    prompt: `${next} Then carry on with the task.`,
    resume: lastRun.ending?.ended.status !== "completed",
  });
}

async function reviewCheck(client: ClientContext, message: string): Promise<void> {
  for (;;) {
    const chosen = await pick(client, client.say("reviewCheck"), message ? [notice(message)] : [], [
      "showDiff",
      "accept",
      "notNow",
    ]);
    if (chosen === "accept") client.session.start({ resume: true, accept: true });
    if (chosen !== "showDiff") return;
    await client.showingErrors(() => showDiff(client, ""));
  }
}

/** For a command of the person's own that the sandbox has just stopped. */
async function offerOutside(client: ClientContext): Promise<void> {
  const { run, settled } = client.session.timeline;
  const action = settled.at(-1);
  const wasStopped = action?.result?.blocked || action?.result?.code === "OUTSIDE_SANDBOX";
  if (!run || !asKind(run, "command") || !client.session.hasStartedRun || client.qi.deployed || !action || !wasStopped)
    return;
  const command = run.prompt.slice("!".length);
  const body: Entry[] = [
    { kind: "command", text: command },
    ...(action.result?.blocked ? [notice(["ranInSandbox"])] : []),
    notice(["leavesSandbox"], "caution"),
  ];
  if ((await pick(client, client.say("approveUnsandboxed"), body, ["runOutside", "notNow"])) === "runOutside")
    client.session.start({ command, unsandboxed: true });
}

async function offerGrants(client: ClientContext, lacking: readonly string[]): Promise<void> {
  const names = lacking.join(", ");
  if ((await pick(client, client.say("wantedGrant", names), [], ["grantAndRetry", "notNow"])) !== "grantAndRetry")
    return;
  client.setup.add({ capabilities: Object.fromEntries(lacking.map((name) => [name, true])) });
  client.session.start({ prompt: client.say("retryPrompt", names) });
}

/** One question for all of the repository's files, once for each content. */
export async function askForTrust(client: ClientContext): Promise<void> {
  const { setup } = client;
  const policy = setup.files.some(({ untrusted }) => untrusted?.length);
  if (!policy && listUntrustedFiles(setup.extensions).length === 0) return;
  const { readRepositoryPolicy: readDeclaration, recordTrust: trust } = await import("../../settings/trust.ts");
  const all = [...(policy ? [readDeclaration(setup.paths)] : []), ...listUntrustedFiles(setup.extensions)];
  const content = JSON.stringify(all.map(({ name, text }) => [name, text]));
  if (content === client.declinedTrust) return;
  client.declinedTrust = content;
  const text = all
    .flatMap(({ widening }) => widening.map(([key, value]) => revealHidden(`${key} = ${json(value)}`)))
    .join("\n");
  const body = [notice(["trustBody"]), { kind: "output", text } as const];
  const title = client.say("trustIt", all.map(({ name }) => name).join(", "));
  if ((await pick(client, title, body, ["notNow", "trustYes"])) !== "trustYes") return;
  trust(setup.paths, ...all);
  await setup.reload();
  await client.refreshStatus();
}
