// The commands for what Qi may do in this Session.
import { realpathSync, statSync } from "node:fs";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { checkApart } from "../../../../proto/sys/paths.ts";
import type { RuleList } from "../../../client/setup.ts";
import { MODES } from "../../../settings/choices.ts";
import { notice } from "../../../view/timeline.ts";
import type { Client } from "../client.ts";
import type { Form, Option } from "../surface.ts";

const GRANTS = ["write", "execute", "verify", "network", "background", "delegate"] as const;

export async function mode(client: Client, given: string): Promise<void> {
  const named = MODES.find((each) => each === given.toLowerCase());
  if (given && !named) throw new Refusal(client.say("chooseFrom", MODES.join(", ")));
  const options = MODES.map((value) => ({ label: client.say(value), detail: client.say(`${value}About`), value }));
  const selected = options.findIndex(({ value }) => value === client.mode);
  const chosen = named ?? (await client.surface.choose({ title: client.heading("/mode"), options, selected }));
  if (!chosen) return;
  await client.setMode(chosen);
  client.surface.print(notice(["modeSet", client.say(chosen)]));
}

export async function permissions(client: Client): Promise<void> {
  const { setup, surface } = client;
  for (let selected = 0; ; ) {
    const { allow, safe } = setup.settings();
    const rules = (list: RuleList, label: (rule: string) => string): Option<() => unknown>[] =>
      setup.rules(list).map((rule) => ({
        label: label(rule),
        detail: client.say("takeBack"),
        value: (): Promise<void> => setup.takeBack(list, rule),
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
    const change = await surface.choose({ title: client.say("permissions"), options, selected });
    if (!change) return;
    selected = Math.min(
      options.findIndex(({ value }) => value === change),
      GRANTS.length - 1,
    );
    await change();
    await client.apply();
  }
}

/** For work that cannot ask as it goes. False if the person calls it off. */
export async function grantAhead(client: Client, form: Omit<Form, "title"> = {}): Promise<boolean> {
  const { setup, surface } = client;
  const { allow, sandbox, verify: checks } = setup.settings();
  const runsAll = allow.includes("execute") && (allow.includes("verify") || checks.length > 0);
  if (allow.includes("write") && (runsAll || sandbox === "host")) return true;
  const options = [
    ...(sandbox === "host"
      ? []
      : [{ label: client.say("aheadAll"), detail: client.say("keepsCommands"), value: "all" }]),
    { label: client.say("aheadWrite"), detail: client.say("keepsWrite"), value: "write" },
    { label: client.say("notNow"), value: "" },
  ];
  const chosen = await surface.choose({ ...form, title: client.say("grantAhead"), options });
  if (chosen) setup.add({ capabilities: { write: true }, commands: { sandboxed: chosen === "all" || undefined } });
  return Boolean(chosen);
}

export async function mounts(client: Client, given: string): Promise<void> {
  const { setup, surface } = client;
  const { policy } = setup.settings();
  const options = [
    { label: client.say("addMount"), value: "" },
    ...(policy?.mounts ?? []).map(({ path }) => ({ label: path, detail: client.say("takeBack"), value: path })),
  ];
  const chosen = given ? "" : await surface.choose({ title: client.say("pickMount"), options });
  if (chosen === undefined) return;
  if (chosen) {
    const own = setup.rules("paths.mounts").filter((path) => real(setup.locate(path)) === chosen);
    if (own.length === 0) throw new Refusal(client.say("fromFile"));
    for (const path of own) await setup.takeBack("paths.mounts", path);
    return client.apply();
  }
  const typed = given || (await surface.enter({ title: client.say("directory") }));
  if (!typed) return;
  const path = real(setup.locate(typed));
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Refusal(client.say("notDirectory", path));
  checkApart(client.invocation.home, path, "The mount");
  setup.add({ paths: { mounts: [path] } });
  await client.apply();
  surface.print(notice(["mounted", path]));
}

function real(path: string): string {
  return statSync(path, { throwIfNoEntry: false }) ? realpathSync(path) : path;
}

export async function verify(client: Client, given: string): Promise<void> {
  const { setup, surface, thread } = client;
  const own = setup.settings().verify;
  const known = own.length > 0 ? own : thread.timeline.checks.map(({ command }) => command);
  const words = [...(known.length > 0 ? (["runCheck"] as const) : []), "setCheck", "autoCheck"] as const;
  const chosen = given
    ? "setCheck"
    : await surface.choose({
        title: client.say("pickCheck"),
        body: known.map((text) => ({ kind: "command", text })),
        options: words.map((value) => ({ label: client.say(value), value })),
      });
  if (chosen === "runCheck") for (const command of known) await thread.enqueue({ text: `!${command}` });
  if (!chosen || chosen === "runCheck") return;
  const command =
    chosen === "autoCheck" ? "" : given || (await surface.enter({ title: client.say("pickCheck"), initial: known[0] }));
  if (chosen === "setCheck" && !command) return;
  setup.add({ checks: command ? [command] : [] });
  surface.print(notice(["checkSet", command || client.say("ownCheck")]));
}
