// The slash commands that control what Qi may do in this Session: /mode, /permissions, /mounts and /verify. A
// "mount" is a directory outside the workspace that the model may read.

import { realpathSync, statSync } from "node:fs";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { refusePrivateOverlap } from "../../../../proto/sys/paths.ts";
import type { RuleList } from "../../../client/session-setup.ts";
import { MODES } from "../../../settings/choices.ts";
import { notice } from "../../../view/entries.ts";
import type { ClientContext } from "../context.ts";
import { toOptions } from "../forms.ts";
import type { Form, Option } from "../ui.ts";

const TOGGLEABLE_CAPABILITIES = ["write", "execute", "verify", "network", "background", "delegate"] as const;

export async function modeCommand(client: ClientContext, argument: string): Promise<void> {
  const named = MODES.find((each) => each === argument.toLowerCase());
  if (argument && !named) throw new Refusal(client.say("chooseFrom", MODES.join(", ")));
  const options = MODES.map((value) => ({ label: client.say(value), detail: client.say(`${value}About`), value }));
  const selected = options.findIndex(({ value }) => value === client.mode);
  const chosen = named ?? (await client.ui.choose({ title: client.sayAsTitle("/mode"), options, selected }));
  if (!chosen) return;
  await client.setMode(chosen);
  client.ui.print(notice(["modeSet", client.say(chosen)]));
}

/** The form opens again after each change, until the user closes it. */
export async function permissionsCommand(client: ClientContext): Promise<void> {
  let selected = 0;
  for (;;) {
    const options = listPermissionOptions(client);
    const change = await client.ui.choose({ title: client.say("permissions"), options, selected });
    if (!change) return;
    const index = options.findIndex(({ value }) => value === change);
    // Choosing a rule removes its row, so keep the selection on a row that will still exist.
    selected = Math.min(index, TOGGLEABLE_CAPABILITIES.length - 1);
    await change();
    await client.applySettings();
  }
}

/** Each option's value is a callback that applies the change. */
function listPermissionOptions({ setup, say }: ClientContext): Option<() => unknown>[] {
  const { allow, safe } = setup.resolve();
  const options: Option<() => unknown>[] = [];
  if (safe) {
    options.push({ label: say("liftSafe"), detail: say("fromNextRun"), value: (): void => setup.add({ safe: false }) });
  }
  for (const name of TOGGLEABLE_CAPABILITIES) {
    const isAllowed = allow.includes(name);
    const state = isAllowed ? "allowed" : "asksFirst";
    options.push({
      label: `[${isAllowed ? "x" : " "}] ${say(name)}`,
      detail: say(safe ? "denied" : state),
      value: (): void => setup.add({ capabilities: { [name]: !isAllowed } }),
    });
  }
  const listRules = (list: RuleList, toLabel: (rule: string) => string): Option<() => unknown>[] =>
    setup.rules(list).map((rule) => ({
      label: toLabel(rule),
      detail: say("takeBack"),
      value: (): Promise<void> => setup.removeRule(list, rule),
    }));
  return [
    ...options,
    ...listRules("paths.reveal", (path) => say("keepsReading", path)),
    ...listRules("network.allow", (host) => say("keepsHost", host)),
    ...listRules("commands.allow", (line) => `$ ${line}`),
  ];
}

/**
 * Asks up front for the permissions needed by work that cannot ask while it runs. Returns false if the user cancels.
 */
export async function askForGrantsInAdvance(client: ClientContext, form: Omit<Form, "title"> = {}): Promise<boolean> {
  const { setup, ui, say } = client;
  const { allow, sandbox, verify: checks } = setup.resolve();
  const mayRunCommands = allow.includes("execute") && (allow.includes("verify") || checks.length > 0);
  const isSandboxed = sandbox !== "host" && client.sandboxState.kind !== "broken";
  if (allow.includes("write") && (mayRunCommands || !isSandboxed)) return true;
  const options = [
    { label: say("aheadWrite"), detail: say("keepsWrite"), value: "write" },
    { label: say("notNow"), value: "" },
  ];
  if (isSandboxed) options.unshift({ label: say("aheadAll"), detail: say("keepsCommands"), value: "all" });
  const chosen = await ui.choose({ ...form, title: say("grantAhead"), options });
  if (!chosen) return false;
  setup.add({ capabilities: { write: true }, commands: { sandboxed: chosen === "all" || undefined } });
  return true;
}

export async function mountsCommand(client: ClientContext, argument: string): Promise<void> {
  const { setup, ui, say } = client;
  const mounts = setup.resolve().policy?.mounts ?? [];
  if (argument) return addMount(client, argument);
  const options = [
    { label: say("addMount"), value: "" },
    ...mounts.map(({ path }) => ({ label: path, detail: say("takeBack"), value: path })),
  ];
  const chosen = await ui.choose({ title: say("pickMount"), options });
  if (chosen === undefined) return;
  if (chosen) return removeMount(client, chosen);
  const typed = await ui.askForText({ title: say("directory") });
  if (typed) await addMount(client, typed);
}

async function addMount(client: ClientContext, typed: string): Promise<void> {
  const { setup, ui, say } = client;
  const path = resolveLinks(setup.resolvePath(typed));
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Refusal(say("notDirectory", path));
  refusePrivateOverlap(client.launch.home, path, "The mount");
  setup.add({ paths: { mounts: [path] } });
  await client.applySettings();
  ui.print(notice(["mounted", path]));
}

async function removeMount(client: ClientContext, path: string): Promise<void> {
  const { setup } = client;
  const rules = setup.rules("paths.mounts").filter((rule) => resolveLinks(setup.resolvePath(rule)) === path);
  if (rules.length === 0) throw new Refusal(client.say("fromFile"));
  for (const rule of rules) await setup.removeRule("paths.mounts", rule);
  await client.applySettings();
}

function resolveLinks(path: string): string {
  return statSync(path, { throwIfNoEntry: false }) ? realpathSync(path) : path;
}

export async function verifyCommand(client: ClientContext, argument: string): Promise<void> {
  const { setup, ui, session, say } = client;
  const configured = setup.resolve().verify;
  if (argument === "off") return turnCheckOff(client);
  if (argument) return setCheck(client, argument === "on" ? "" : argument);
  const checks = configured.length > 0 ? configured : session.timeline.checks.map(({ command }) => command);
  const settingIds = ["setCheck", "autoCheck", "noCheck"] as const;
  const optionIds = checks.length > 0 ? (["runCheck", ...settingIds] as const) : settingIds;
  const chosen = await ui.choose({
    title: say("pickCheck"),
    body: checks.map((text) => ({ kind: "command", text })),
    options: toOptions(client, optionIds),
  });
  if (chosen === "runCheck") {
    for (const command of checks) await session.enqueue({ text: `!${command}` });
  } else if (chosen === "setCheck") {
    const command = await ui.askForText({ title: say("pickCheck"), initial: checks[0] });
    if (command) setCheck(client, command);
  } else if (chosen === "autoCheck") setCheck(client, "");
  else if (chosen === "noCheck") turnCheckOff(client);
}

function turnCheckOff({ setup, ui }: ClientContext): void {
  setup.add({ checks: [], verify: { no_verify: true } });
  ui.print(notice(["checkOff"]));
}

/** An empty command clears the user's check, so that Qi discovers the project's checks itself. */
function setCheck({ setup, ui, say }: ClientContext, command: string): void {
  setup.add({ checks: command ? [command] : [], verify: { no_verify: false } });
  ui.print(notice(["checkSet", command || say("ownCheck")]));
}
