// What only a person can settle, between Runs: each takes one key.
import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import { findSession, gatherUnknown } from "../../client/sessions.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { untrustedOf } from "../../settings/extensions/discover.ts";
import { describeSummary } from "../../view/changes.ts";
import type { Ending } from "../../view/run-summary.ts";
import { exact, json } from "../../view/text.ts";
import { type Entry, notice } from "../../view/timeline.ts";
import type { Word } from "../../view/words.ts";
import type { Client } from "./client.ts";
import { showDiff } from "./commands/changes.ts";
import { goal } from "./commands/goal.ts";
import { reviewPlan } from "./commands/plan.ts";

const OUTPUT_TAIL_LINES = 6;

export async function settle(client: Client, { ended, wanted }: Ending): Promise<void> {
  if (ended.status === "cancelled" && ended.unreconciled.length === 0) return;
  const [action] = ended.unreconciled.length > 0 ? (await findSession(client.qi, client.thread.id)).unreconciled : [];
  if (action) return reconcile(client, action);
  if (ended.reason === "review") return review(client, ended.message);
  if (ended.reason === "question") return answerParked(client);
  if (isUserOperation(client.thread.timeline.run)) return offerOutside(client);
  const lacking = CAPABILITIES.filter(
    (name) => wanted.includes(`--allow ${name}`) && !client.setup.settings().allow.includes(name),
  );
  if (lacking.length > 0 && client.mode === "agent") await offerGrants(client, lacking);
}

/** For what the person put off: an indeterminate effect, or else a review. */
export function settleStored(client: Client, action: string | undefined): Promise<void> {
  return action ? reconcile(client, action) : review(client, "");
}

/** Any other message would start a new Run, and so leave a workflow. */
export async function answerParked(client: Client): Promise<void> {
  const { surface, thread } = client;
  const prompt = await surface.enter({ title: client.say("answerToGoOn"), unbidden: true, signal: thread.settling });
  if (prompt) thread.start({ resume: true, prompt }, { text: prompt });
}

/** It may have been settled since, in another terminal. */
async function review(client: Client, message: string): Promise<void> {
  const { qi, thread } = client;
  const { summary, plan, lastRun } = await qi.retrying(() => qi.kernel.getSession({ session: thread.id }));
  if (summary?.reason !== "review" || thread.live) return;
  if (asKind(lastRun, "goal")) return reviewGoal(client, message);
  return plan ? reviewPlan(client, plan, true) : reviewCheck(client, message);
}

async function reviewGoal(client: Client, message: string): Promise<void> {
  for (;;) {
    const body = message ? [notice(message)] : [];
    const chosen = await pick(client, client.say("goalMet"), body, ["showDiff", "goalAccept", "goalMissing", "notNow"]);
    if (chosen === "goalAccept") return goal(client, "accept");
    const prompt = chosen === "goalMissing" && (await client.surface.enter({ title: client.say("whatIsMissing") }));
    if (prompt) return client.thread.start({ resume: true, prompt });
    if (chosen === "showDiff") await client.guard(() => showDiff(client, ""));
    else if (chosen !== "goalMissing") return;
  }
}

function pick<Picked extends Word>(
  client: Client,
  title: string,
  body: Entry[],
  words: Picked[],
): Promise<Picked | undefined> {
  const options = words.map((value) => ({ label: client.say(value), value }));
  client.surface.alert();
  return client.surface.choose({ title, body, options, unbidden: true, signal: client.thread.settling });
}

async function reconcile(client: Client, action: string): Promise<void> {
  const { qi, thread } = client;
  const { command, output, changes, summary } = await gatherUnknown(qi, thread.id, action);
  if (thread.live) return;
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
  if (chosen === "lookFirst") return thread.start({ prompt: client.say("lookPrompt", command) });
  await qi.kernel.reconcile({ session: thread.id, action, outcome: chosen === "itCompleted" ? "completed" : "failed" });
  await thread.catchUp();
  const { run, closing } = thread.timeline;
  if (isUserOperation(run)) return;
  const next = { itCompleted: "Do not run it again.", runAgain: "Run it again.", skipIt: "Leave it out." }[chosen];
  // After a look, the Run that was interrupted is no longer the last.
  thread.start({ prompt: `${next} Then carry on with the task.`, resume: closing.ended?.status !== "completed" });
}

async function reviewCheck(client: Client, message: string): Promise<void> {
  for (;;) {
    const chosen = await pick(client, client.say("reviewCheck"), message ? [notice(message)] : [], [
      "showDiff",
      "accept",
      "notNow",
    ]);
    if (chosen === "accept") client.thread.start({ resume: true, accept: true });
    if (chosen !== "showDiff") return;
    await client.guard(() => showDiff(client, ""));
  }
}

/** For a command of the person's own that the sandbox has just stopped. */
async function offerOutside(client: Client): Promise<void> {
  const { run, settled } = client.thread.timeline;
  const action = settled.at(-1);
  const wasStopped = action?.result?.blocked || action?.result?.code === "OUTSIDE_SANDBOX";
  if (!run || !asKind(run, "command") || !client.thread.ran || client.qi.deployed || !action || !wasStopped) return;
  const command = run.prompt.slice("!".length);
  const body: Entry[] = [
    { kind: "command", text: command },
    ...(action.result?.blocked ? [notice(["ranInSandbox"])] : []),
    notice(["leavesSandbox"], "caution"),
  ];
  if ((await pick(client, client.say("approveUnsandboxed"), body, ["runOutside", "notNow"])) === "runOutside")
    client.thread.start({ command, unsandboxed: true });
}

async function offerGrants(client: Client, lacking: readonly string[]): Promise<void> {
  const names = lacking.join(", ");
  if ((await pick(client, client.say("wantedGrant", names), [], ["grantAndRetry", "notNow"])) !== "grantAndRetry")
    return;
  client.setup.add({ capabilities: Object.fromEntries(lacking.map((name) => [name, true])) });
  client.thread.start({ prompt: client.say("retryPrompt", names) });
}

/** One question for all of the repository's files, once for each content. */
export async function askForTrust(client: Client): Promise<void> {
  const { setup } = client;
  const policy = setup.files.some(({ untrusted }) => untrusted?.length);
  if (!policy && untrustedOf(setup.found).length === 0) return;
  const { readDeclaration, trust } = await import("../../settings/trust.ts");
  const all = [...(policy ? [readDeclaration(setup.paths)] : []), ...untrustedOf(setup.found)];
  const content = JSON.stringify(all.map(({ name, text }) => [name, text]));
  if (content === client.declined) return;
  client.declined = content;
  const text = all
    .flatMap(({ widening }) => widening.map(([key, value]) => exact(`${key} = ${json(value)}`)))
    .join("\n");
  const body = [notice(["trustBody"]), { kind: "output", text } as const];
  const title = client.say("trustIt", all.map(({ name }) => name).join(", "));
  if ((await pick(client, title, body, ["notNow", "trustYes"])) !== "trustYes") return;
  trust(setup.paths, ...all);
  await setup.reload();
  await client.review();
}
