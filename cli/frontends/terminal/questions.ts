// The forms for an Action that waits: an approval, or the model's question.

import { relative } from "node:path";
import type { ActionAnsweredVerdict } from "../../../proto/gen/qi/v1/events.ts";
import type { Question } from "../../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { type ActionView, argumentsOf, runsCommand, startsTask } from "../../client/actions.ts";
import { type Answer, sendAnswer, UNANSWERED, wantsIfRemembered } from "../../client/answers.ts";
import { describeError } from "../../client/errors.ts";
import { describeRememberedGrant, listCautions } from "../../view/approvals.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { askForGrantsInAdvance } from "./commands/grants.ts";
import type { ClientContext } from "./context.ts";
import type { Form, Option } from "./ui.ts";

/** Asks until the kernel has an answer, or has stopped waiting for one. Closing the form cancels the Run. */
export async function askUntilAnswered(client: ClientContext, action: ActionView, signal: AbortSignal): Promise<void> {
  const { qi, setup, ui, session } = client;
  const { question } = action.asked ?? {};
  ui.alert();
  const writers =
    action.prepared?.capability === "delegate" && client.mode === "agent" && !argumentsOf(action).read_only;
  // With the new grants the Action is decided, and asked about, anew.
  if (
    writers &&
    !setup.resolve().allow.includes("write") &&
    (await askForGrantsInAdvance(client, { signal, unprompted: true }))
  )
    return client.applySettings();
  for (let unprompted = true; !signal.aborted; unprompted = false) {
    const form = { signal, unprompted, hint: client.say("askHint") };
    const given = await (question ? reply(client, question, form) : approval(client, action, form));
    if (signal.aborted) return;
    if (given === "cancel") return session.cancel();
    try {
      if (given) return await sendAnswer(qi, setup, session.id, action, given);
    } catch (error) {
      ui.print(notice(describeError(error, client.language), "bad"));
    }
  }
}

/** Nothing, to ask again. */
type FormResult = Promise<Answer | "cancel" | undefined>;

async function reply(client: ClientContext, { text, choices }: Question, form: Omit<Form, "title">): FormResult {
  const options: Option<string | { own: boolean }>[] = [
    ...choices.map((choice) => ({ label: choice, value: choice })),
    { label: client.say("ownAnswer"), value: { own: true } },
    { label: client.say("noAnswer"), value: { own: false } },
  ];
  const asked = { ...form, title: client.say("qiAsks"), body: [{ kind: "answer", text } as const] };
  const chosen = await client.ui.choose({ ...asked, options });
  if (!chosen) return "cancel";
  if (typeof chosen === "string") return { verdict: "replied", text: chosen };
  if (!chosen.own) return UNANSWERED;
  const own = await client.ui.enter({ ...asked, unprompted: false, hint: undefined });
  return own ? { verdict: "replied", text: own } : undefined;
}

async function approval(client: ClientContext, action: ActionView, form: Omit<Form, "title">): FormResult {
  const { ui } = client;
  const wants = wantsIfRemembered(action);
  const detail = describeRememberedGrant(client.say, wants);
  const options: Option<ActionAnsweredVerdict>[] = [
    { label: client.say("once"), value: "once" },
    ...(wants.onlyOnce
      ? []
      : ([
          { label: client.say("forSession"), detail, value: "session" },
          { label: client.say("forProject"), detail, value: "project" },
        ] as const)),
    { label: client.say("refuse"), value: "refused" },
  ];
  const verdict = await ui.choose({ ...form, ...request(client, action), options });
  if (!verdict) return "cancel";
  if (verdict !== "refused") return { verdict };
  const text = await ui.enter({ title: client.say("reason"), signal: form.signal });
  return text === undefined ? undefined : { verdict, text };
}

function request(client: ClientContext, action: ActionView): Pick<Form, "title" | "body"> {
  const { prepared, asked, tool } = action;
  const { reveal = [], mounts = [] } = asked?.wants ?? {};
  const { resources = [], summary = "", capability, workspace = "" } = prepared ?? {};
  const shown = (path: string): string => (isWithin(workspace, path) ? relative(workspace, path) : path);
  const cautions = [
    ...resources
      .filter(({ sensitive }) => sensitive && reveal.length > 0)
      .map(({ name }) => notice(["isSensitive", shown(name)], "caution")),
    ...mounts.map((path) => notice(["isOutside", path], "caution")),
  ];
  const beyond = listCautions(action);
  if (beyond.length > 0) {
    const body: Entry[] = [
      { kind: "command", text: resources[0]?.name ?? "" },
      notice(["givenReason", prepared?.reason ?? ""]),
      ...beyond.map((phrase) => notice(phrase, "caution")),
      ...(startsTask(action) ? [notice(["inBackground"])] : []),
    ];
    return { title: client.say(asked?.wants?.unsandboxed ? "approveUnsandboxed" : "approveNeeds"), body };
  }
  if (runsCommand(action)) {
    const where =
      client.session.timeline.run?.authority?.sandbox === "host"
        ? [notice(["onHost"], "caution")]
        : capability === "execute"
          ? [notice(["inSandbox"])]
          : [];
    if (startsTask(action)) where.push(notice(["inBackground"]));
    const title = client.say(capability === "verify" ? "approveCheck" : "approveCommand");
    return { title, body: [{ kind: "command", text: resources[0]?.name ?? "" }, ...where] };
  }
  if (capability === "delegate") {
    const tasks: string[] = JSON.parse(action.arguments).tasks ?? [];
    const body = tasks.map((text, index): Entry => ({ kind: "output", text: `${index + 1}. ${text}` }));
    return { title: client.say("approveChildren", tasks.length), body: [...body, notice(["childrenGet"])] };
  }
  if (asked?.diff)
    return { title: client.say("approveWrite", summary), body: [{ kind: "diff", text: asked.diff }, ...cautions] };
  // A summary may be cut short, so all but a plain read is shown whole.
  const whole: Entry[] = capability === "read" ? [] : [{ kind: "output", text: spelledOut(action) }];
  return { title: client.say("approveCall", `${tool} ${summary}`), body: [...whole, ...cautions] };
}

function spelledOut(action: ActionView): string {
  return Object.entries(argumentsOf(action))
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value, null, 2)] as const)
    .map(([name, text]) => `${name}:${text.includes("\n") ? "\n" : " "}${text}`)
    .join("\n");
}
