// The commands for what Qi may do in this Session.

import { realpathSync, statSync } from "node:fs";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { refusePrivateOverlap } from "../../../../proto/sys/paths.ts";
import type { RuleList } from "../../../client/session-setup.ts";
import { MODES } from "../../../settings/choices.ts";
import { notice } from "../../../view/entries.ts";
import type { ClientContext } from "../context.ts";
import type { Form, Option } from "../ui.ts";

const GRANTS = ["write", "execute", "verify", "network", "background", "delegate"] as const;

export async function modeCommand(client: ClientContext, given: string): Promise<void> {
  const named = MODES.find((each) => each === given.toLowerCase());
  if (given && !named) throw new Refusal(client.say("chooseFrom", MODES.join(", ")));
  const options = MODES.map((value) => ({ label: client.say(value), detail: client.say(`${value}About`), value }));
  const selected = options.findIndex(({ value }) => value === client.mode);
  const chosen = named ?? (await client.ui.choose({ title: client.heading("/mode"), options, selected }));
  if (!chosen) return;
  await client.setMode(chosen);
  client.ui.print(notice(["modeSet", client.say(chosen)]));
}

export async function permissionsCommand(client: ClientContext): Promise<void> {
  const { setup, ui } = client;
  for (let selected = 0; ; ) {
    const { allow, safe } = setup.resolve();
    const rules = (list: RuleList, label: (rule: string) => string): Option<() => unknown>[] =>
      setup.rules(list).map((rule) => ({
        label: label(rule),
        detail: client.say("takeBack"),
        value: (): Promise<void> => setup.removeRule(list, rule),
      }));
    const options = [
      ...(safe
        ? [
            {
              label: client.say("liftSafe"),
              detail: client.say("fromNextRun"),
              value: (): void => setup.add({ safe: false }),
            },
          ]
        : []),
      ...GRANTS.map((name) => ({
        label: `[${allow.includes(name) ? "x" : " "}] ${client.say(name)}`,
        detail: client.say(safe ? "denied" : allow.includes(name) ? "allowed" : "asksFirst"),
        value: (): void => setup.add({ capabilities: { [name]: !allow.includes(name) } }),
      })),
      ...rules("paths.reveal", (path) => client.say("keepsReading", path)),
      ...rules("network.allow", (host) => client.say("keepsHost", host)),
      ...rules("commands.allow", (line) => `$ ${line}`),
    ];
    const change = await ui.choose({ title: client.say("permissions"), options, selected });
    if (!change) return;
    selected = Math.min(
      options.findIndex(({ value }) => value === change),
      GRANTS.length - 1,
    );
    await change();
    await client.applySettings();
  }
}

/** For work that cannot ask as it goes. False if the person calls it off. */
export async function askForGrantsInAdvance(client: ClientContext, form: Omit<Form, "title"> = {}): Promise<boolean> {
  const { setup, ui } = client;
  const { allow, sandbox, verify: checks } = setup.resolve();
  const runsAll = allow.includes("execute") && (allow.includes("verify") || checks.length > 0);
  if (allow.includes("write") && (runsAll || sandbox === "host")) return true;
  const options = [
    ...(sandbox === "host"
      ? []
      : [{ label: client.say("aheadAll"), detail: client.say("keepsCommands"), value: "all" }]),
    { label: client.say("aheadWrite"), detail: client.say("keepsWrite"), value: "write" },
    { label: client.say("notNow"), value: "" },
  ];
  const chosen = await ui.choose({ ...form, title: client.say("grantAhead"), options });
  if (chosen) setup.add({ capabilities: { write: true }, commands: { sandboxed: chosen === "all" || undefined } });
  return Boolean(chosen);
}

export async function mountsCommand(client: ClientContext, given: string): Promise<void> {
  const { setup, ui } = client;
  const { policy } = setup.resolve();
  const options = [
    { label: client.say("addMount"), value: "" },
    ...(policy?.mounts ?? []).map(({ path }) => ({ label: path, detail: client.say("takeBack"), value: path })),
  ];
  const chosen = given ? "" : await ui.choose({ title: client.say("pickMount"), options });
  if (chosen === undefined) return;
  if (chosen) {
    const own = setup.rules("paths.mounts").filter((path) => real(setup.resolvePath(path)) === chosen);
    if (own.length === 0) throw new Refusal(client.say("fromFile"));
    for (const path of own) await setup.removeRule("paths.mounts", path);
    return client.applySettings();
  }
  const typed = given || (await ui.enter({ title: client.say("directory") }));
  if (!typed) return;
  const path = real(setup.resolvePath(typed));
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Refusal(client.say("notDirectory", path));
  refusePrivateOverlap(client.launch.home, path, "The mount");
  setup.add({ paths: { mounts: [path] } });
  await client.applySettings();
  ui.print(notice(["mounted", path]));
}

function real(path: string): string {
  return statSync(path, { throwIfNoEntry: false }) ? realpathSync(path) : path;
}

export async function verifyCommand(client: ClientContext, given: string): Promise<void> {
  const { setup, ui, session } = client;
  const own = setup.resolve().verify;
  const known = own.length > 0 ? own : session.timeline.checks.map(({ command }) => command);
  const words = [...(known.length > 0 ? (["runCheck"] as const) : []), "setCheck", "autoCheck"] as const;
  const chosen = given
    ? "setCheck"
    : await ui.choose({
        title: client.say("pickCheck"),
        body: known.map((text) => ({ kind: "command", text })),
        options: words.map((value) => ({ label: client.say(value), value })),
      });
  if (chosen === "runCheck") for (const command of known) await session.enqueue({ text: `!${command}` });
  if (!chosen || chosen === "runCheck") return;
  const command =
    chosen === "autoCheck" ? "" : given || (await ui.enter({ title: client.say("pickCheck"), initial: known[0] }));
  if (chosen === "setCheck" && !command) return;
  setup.add({ checks: command ? [command] : [] });
  ui.print(notice(["checkSet", command || client.say("ownCheck")]));
}
