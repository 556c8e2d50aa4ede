// The forms for an Action that waits: an approval, or the model's question.
import { statSync } from "node:fs";
import { dirname, relative } from "node:path";
import type { ActionAnsweredVerdict } from "../../proto/gen/qi/v1/events.ts";
import type { AnswerRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { type Question, Wants } from "../../proto/gen/qi/v1/types.ts";
import { explain } from "../../proto/runtime/connect.ts";
import { isWithin } from "../../proto/runtime/paths.ts";
import type { Changes } from "../config/edit.ts";
import { type Layer, leaves } from "../config/settings.ts";
import { grantsOf } from "../sdk/keys.ts";
import { type ActionView, runsCommand, startsTask } from "../view/actions.ts";
import { type Entry, notice } from "../view/timeline.ts";
import type { Client } from "./client.ts";
import type { Form, Option } from "./surface.ts";

type Answer = Partial<AnswerRequest> & { keep?(): Promise<unknown> };

/** Asks until the kernel has an answer, or has stopped waiting for one. Closing the form cancels the Run. */
export async function attend(client: Client, action: ActionView, signal: AbortSignal): Promise<void> {
  const { qi, surface, thread } = client;
  const { question } = action.asked ?? {};
  surface.alert();
  for (let unbidden = true; !signal.aborted; unbidden = false) {
    const form = { signal, unbidden, hint: client.say("askHint") };
    const answer = await (question ? reply(client, question, form) : approval(client, action, form));
    if (signal.aborted) return;
    if (answer === "cancel") return thread.cancel();
    if (!answer) continue;
    try {
      await qi.ask(() => qi.kernel.answer({ ...answer, session: thread.id, action: action.action }));
    } catch (error) {
      // Sent again after a lost reply, or answered in another terminal.
      if (/is not waiting|no live Run/.test(explain(error))) return;
      surface.print(notice(explain(error), "bad"));
      continue;
    }
    return void (await answer.keep?.());
  }
}

/** Nothing, to ask again. */
type Asking = Promise<Answer | "cancel" | undefined>;

async function reply(client: Client, { text, choices }: Question, form: Omit<Form, "title">): Asking {
  const options: Option<string | { own: boolean }>[] = [
    ...choices.map((choice) => ({ label: choice, value: choice })),
    { label: client.say("ownAnswer"), value: { own: true } },
    { label: client.say("noAnswer"), value: { own: false } },
  ];
  const asked = { ...form, title: client.say("qiAsks"), body: [{ kind: "answer", text } as const] };
  const chosen = await client.surface.choose({ ...asked, options });
  if (!chosen) return "cancel";
  if (typeof chosen === "string") return { verdict: "replied", text: chosen };
  if (!chosen.own) return { verdict: "replied", text: "Decide this yourself." };
  const own = await client.surface.enter({ ...asked, unbidden: false, hint: undefined });
  return own ? { verdict: "replied", text: own } : undefined;
}

async function approval(client: Client, action: ActionView, form: Omit<Form, "title">): Asking {
  const { setup, surface } = client;
  const wants = action.asked?.wants ?? Wants.create();
  // What is kept has to be a directory.
  const mounts = wants.mounts.map((path) =>
    statSync(path, { throwIfNoEntry: false })?.isDirectory() ? path : dirname(path),
  );
  const detail = keeping(client, { ...wants, mounts });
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
  const verdict = await surface.choose({ ...form, ...request(client, action, wants), options });
  if (!verdict) return "cancel";
  if (verdict === "refused") {
    const text = await surface.enter({ title: client.say("reason"), signal: form.signal });
    return text === undefined ? undefined : { verdict, text };
  }
  const values = valuesOf(verdict === "once" ? wants : { ...wants, mounts });
  const keep = async (): Promise<void> => {
    if (verdict !== "once") setup.add(values);
    if (verdict === "project") await setup.save(setup.paths.policy, changesOf(values));
  };
  return { verdict, options: grantsOf(setup.settings(values)), keep };
}

function request(client: Client, action: ActionView, { reveal, mounts }: Wants): Pick<Form, "title" | "body"> {
  const { prepared, asked, tool } = action;
  const { resources = [], summary = "", capability, workspace = "" } = prepared ?? {};
  const shown = (path: string): string => (isWithin(workspace, path) ? relative(workspace, path) : path);
  const cautions = [
    ...resources
      .filter(({ sensitive }) => sensitive && reveal.length > 0)
      .map(({ name }) => notice(["isSensitive", shown(name)], "caution")),
    ...mounts.map((path) => notice(["isOutside", path], "caution")),
  ];
  if (runsCommand(action)) {
    const where =
      client.thread.timeline.run?.authority?.sandbox === "host"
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
  const whole: Entry[] = capability === "read" ? [] : [{ kind: "output", text: argumentsOf(action) }];
  return { title: client.say("approveCall", `${tool} ${summary}`), body: [...whole, ...cautions] };
}

function argumentsOf(action: ActionView): string {
  return Object.entries(JSON.parse(action.arguments))
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value, null, 2)] as const)
    .map(([name, text]) => `${name}:${text.includes("\n") ? "\n" : " "}${text}`)
    .join("\n");
}

/** What an approval that is kept would allow. */
function keeping(client: Client, { allow, mounts, reveal, domains, commands }: Wants): string {
  const files = allow.includes("execute")
    ? "keepsCommands"
    : allow.includes("write")
      ? "keepsWrite"
      : allow.includes("verify") && "keepsVerify";
  return [
    ...(files ? [client.say(files)] : []),
    ...(allow.includes("background") ? [client.say("keepsTasks")] : []),
    ...(allow.includes("delegate") ? [client.say("keepsChildren")] : []),
    ...(commands.length > 0 ? [client.say("keepsCommand")] : []),
    ...[...mounts, ...reveal].map((path) => client.say("keepsReading", path.replace(/^\.\//, ""))),
    ...domains.map((host) => client.say("keepsHost", host)),
  ].join(", ");
}

function valuesOf({ allow, mounts, reveal, domains, commands, onlyOnce }: Wants): Layer["values"] {
  const sandboxed = (allow.includes("execute") && !onlyOnce) || undefined;
  const named = allow.filter((name) => !sandboxed || (name !== "execute" && name !== "verify"));
  return {
    capabilities: Object.fromEntries(named.map((name) => [name, true])),
    paths: { mounts, reveal },
    network: { allow: domains.length > 0 ? domains : undefined },
    commands: { allow: commands, sandboxed },
  };
}

function changesOf(values: Layer["values"]): Changes {
  const added =
    (more: string[]) =>
    (list: string[]): string[] => [...new Set([...list, ...more])];
  return Object.fromEntries(
    leaves(values).flatMap(([key, value]): [string, Changes[string]][] =>
      Array.isArray(value) ? (value.length > 0 ? [[key, added(value)]] : []) : [[key, true]],
    ),
  );
}
