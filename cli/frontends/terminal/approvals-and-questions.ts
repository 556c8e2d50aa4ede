// The forms for an Action that is waiting for the user: an approval request, or a question from the model.

import { relative } from "node:path";
import type { Question } from "../../../proto/gen/qi/v1/types.ts";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { type ActionView, argumentsOf, runsCommand, startsTask } from "../../client/actions.ts";
import { type Answer, SKIPPED_QUESTION_ANSWER, sendAnswer } from "../../client/answers.ts";
import { describeError } from "../../client/errors.ts";
import { listCautions } from "../../view/approvals.ts";
import { type Entry, notice } from "../../view/entries.ts";
import type { Phrase } from "../../view/words/index.ts";
import {
  type ApprovalChoice,
  listExactOptions,
  listSandboxedWorkOptions,
  needsOnlySandboxedWork,
} from "./approval-options.ts";
import { askForGrantsInAdvance } from "./commands/grants.ts";
import type { ClientContext } from "./context.ts";
import type { Form, Option } from "./ui.ts";

/** Asks until the kernel has an answer, or has stopped waiting for one. Closing the form cancels the Run. */
export async function askUntilAnswered(client: ClientContext, action: ActionView, signal: AbortSignal): Promise<void> {
  const { qi, setup, ui, session } = client;
  const { question } = action.asked ?? {};
  ui.alert();
  if (wouldDelegateWithoutWrite(client, action)) {
    const wasGranted = await askForGrantsInAdvance(client, { signal, unprompted: true });
    // Applying the new permissions makes the broker decide the Action again, which opens a new approval form.
    if (wasGranted) return client.applySettings();
  }
  // Only the first showing is unprompted. Later ones follow the user's own key press.
  for (let unprompted = true; !signal.aborted; unprompted = false) {
    const form = { signal, unprompted, hint: client.say("askHint") };
    const answer = await (question ? askForReply(client, question, form) : askForApproval(client, action, form));
    if (signal.aborted) return;
    if (answer === "cancel") return session.cancel();
    if (!answer) continue;
    try {
      return await sendAnswer(qi, setup, session.id, action, answer);
    } catch (error) {
      rethrowIfBug(error);
      ui.print(notice(describeError(error, client.language), "bad"));
    }
  }
}

/** Child agents cannot ask for approval while they run, so they need write permission before they start. */
function wouldDelegateWithoutWrite({ mode, setup }: ClientContext, action: ActionView): boolean {
  const startsWriters =
    action.prepared?.capability === "delegate" && mode === "agent" && !argumentsOf(action).read_only;
  return startsWriters && !setup.resolve().allow.includes("write");
}

/** Resolves to undefined if the user backed out of a follow-up form, in which case the first form is shown again. */
type FormResult = Promise<Answer | "cancel" | undefined>;

type FormText = Pick<Form, "title" | "body">;

async function askForReply(client: ClientContext, { text, choices }: Question, form: Omit<Form, "title">): FormResult {
  const options: Option<string | { wantsToType: boolean }>[] = [
    ...choices.map((choice) => ({ label: choice, value: choice })),
    { label: client.say("ownAnswer"), value: { wantsToType: true } },
    { label: client.say("noAnswer"), value: { wantsToType: false } },
  ];
  const questionForm: Form = { ...form, title: client.say("qiAsks"), body: [{ kind: "answer", text }] };
  const chosen = await client.ui.choose({ ...questionForm, options });
  if (!chosen) return "cancel";
  if (typeof chosen === "string") return { verdict: "replied", text: chosen };
  if (!chosen.wantsToType) return SKIPPED_QUESTION_ANSWER;
  const typed = await client.ui.askForText({ ...questionForm, unprompted: false, hint: undefined });
  return typed ? { verdict: "replied", text: typed } : undefined;
}

async function askForApproval(client: ClientContext, action: ActionView, form: Omit<Form, "title">): FormResult {
  const { ui, say, session } = client;
  const request = { ...form, ...describeRequest(client, action) };
  // A remembered approval would allow all sandboxed commands, so it is not offered while the sandbox does not work.
  const exactOptions = listExactOptions(say, action, !lacksSandbox(client, action));
  const offersSandboxedWork = hasWorkingSandbox(client) && needsOnlySandboxedWork(action);
  const options = offersSandboxedWork
    ? listSandboxedWorkOptions(say, action, session.timeline.run?.authority)
    : exactOptions;
  const chosen = await ui.choose<ApprovalChoice>({ ...request, options });
  if (!chosen) return "cancel";
  const answer =
    chosen === "narrower"
      ? await ui.choose({ ...request, options: exactOptions, unprompted: false, hint: undefined })
      : chosen;
  if (answer?.verdict !== "refused") return answer;
  const text = await ui.askForText({ title: say("reason"), signal: form.signal });
  return text === undefined ? undefined : { ...answer, text };
}

/** True if the live Run has the sandbox that was tried and found to work. "host" means no sandbox. */
function hasWorkingSandbox({ session, sandbox, sandboxState }: ClientContext): boolean {
  return sandbox !== "host" && session.timeline.run?.authority?.sandbox === sandbox && sandboxState.kind === "working";
}

function describeRequest(client: ClientContext, action: ActionView): FormText {
  const { prepared, asked, tool } = action;
  const { summary = "", capability } = prepared ?? {};
  const cautions = listCautions(action);
  if (lacksSandbox(client, action)) return describeWithoutSandbox(client, action, cautions);
  if (cautions.length > 0) return describeWiderAccess(client, action, cautions);
  if (runsCommand(action)) return describeCommand(client, action);
  if (capability === "delegate") return describeDelegation(client, action);
  const pathWarnings = listPathWarnings(action);
  if (asked?.diff) {
    const diff: Entry = { kind: "diff", text: asked.diff, path: prepared?.resources[0]?.name };
    return { title: client.say("approveWrite", summary), body: [diff, ...pathWarnings] };
  }
  // The summary may be truncated, so show the full arguments for everything except reads.
  const details: Entry[] = capability === "read" ? [] : [{ kind: "output", text: formatArguments(action) }];
  return { title: client.say("approveCall", `${tool} ${summary}`), body: [...details, ...pathWarnings] };
}

/** True for a command whose Run has the sandbox that was found not to work. */
function lacksSandbox({ session, sandbox, sandboxState }: ClientContext, action: ActionView): boolean {
  const hasSameSandbox = session.timeline.run?.authority?.sandbox === sandbox;
  return runsCommand(action) && hasSameSandbox && sandboxState.kind === "broken";
}

/** The cautions are still shown, since the user may mend the sandbox before answering. */
function describeWithoutSandbox({ say }: ClientContext, action: ActionView, cautions: Phrase[]): FormText {
  const { prepared, asked } = action;
  const body = [toCommandEntry(action), ...cautions.map((phrase) => notice(phrase, "caution"))];
  if (prepared?.reason) body.push(notice(["givenReason", prepared.reason]));
  if (!asked?.wants?.unsandboxed) body.push(notice(["cannotStart"], "bad"));
  if (startsTask(action)) body.push(notice(["inBackground"]));
  return { title: say(prepared?.capability === "verify" ? "approveCheck" : "approveCommand"), body };
}

/** Describes a command that asks for more than the sandbox gives it. */
function describeWiderAccess({ say }: ClientContext, action: ActionView, cautions: Phrase[]): FormText {
  const { prepared, asked } = action;
  const body: Entry[] = [
    toCommandEntry(action),
    notice(["givenReason", prepared?.reason ?? ""]),
    ...cautions.map((phrase) => notice(phrase, "caution")),
  ];
  if (startsTask(action)) body.push(notice(["inBackground"]));
  return { title: say(asked?.wants?.unsandboxed ? "approveUnsandboxed" : "approveNeeds"), body };
}

function describeCommand({ say, session }: ClientContext, action: ActionView): FormText {
  const capability = action.prepared?.capability;
  const body = [toCommandEntry(action)];
  if (session.timeline.run?.authority?.sandbox === "host") body.push(notice(["onHost"], "caution"));
  else if (capability === "execute") body.push(notice(["inSandbox"]));
  if (startsTask(action)) body.push(notice(["inBackground"]));
  return { title: say(capability === "verify" ? "approveCheck" : "approveCommand"), body };
}

function describeDelegation({ say }: ClientContext, action: ActionView): FormText {
  const tasks: string[] = JSON.parse(action.arguments).tasks ?? [];
  const body = tasks.map((text, index): Entry => ({ kind: "output", text: `${index + 1}. ${text}` }));
  return { title: say("approveChildren", tasks.length), body: [...body, notice(["childrenGet"])] };
}

function toCommandEntry({ prepared }: ActionView): Entry {
  return { kind: "command", text: prepared?.resources[0]?.name ?? "" };
}

/** Warns of the sensitive files that the Action would reveal, and of the paths that are outside the workspace. */
function listPathWarnings({ prepared, asked }: ActionView): Entry[] {
  const { reveal = [], mounts = [] } = asked?.wants ?? {};
  const { resources = [], workspace = "" } = prepared ?? {};
  const shorten = (path: string): string => (isWithin(workspace, path) ? relative(workspace, path) : path);
  const revealed = reveal.length > 0 ? resources.filter(({ sensitive }) => sensitive) : [];
  return [
    ...revealed.map(({ name }) => notice(["isSensitive", shorten(name)], "caution")),
    ...mounts.map((path) => notice(["isOutside", path], "caution")),
  ];
}

function formatArguments(action: ActionView): string {
  const lines = Object.entries(argumentsOf(action)).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    return text.includes("\n") ? `${name}:\n${text}` : `${name}: ${text}`;
  });
  return lines.join("\n");
}
