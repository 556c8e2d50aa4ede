// The project's policy: what it allows, changing its lists, and trusting a repository's own.
import { existsSync } from "node:fs";
import { BrokerDefinition } from "../../proto/gen/qi/v1/broker.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { DECLARATION, fileLayers, leaves, resolveSettings } from "../config/settings.ts";
import { prepareHome } from "../home.ts";
import { json, plain, table } from "../view/text.ts";
import {
  confirm,
  EXIT,
  flagLayer,
  type Invocation,
  pathsOf,
  print,
  warnOfUntrusted,
  withQi,
  workspaceOf,
} from "./invocation.ts";

export async function policyCommand(invocation: Invocation): Promise<undefined> {
  const { flags, environment } = invocation;
  const workspace = workspaceOf(invocation);
  const layers = [flagLayer(invocation), ...(await fileLayers(pathsOf(invocation, workspace)))];
  const settings = resolveSettings(layers, workspace, environment);
  warnOfUntrusted(layers);
  return withQi(invocation, async (qi) => {
    const request = { ...settings, workspace, checks: settings.verify, commands: flags.command };
    const explanation = await qi.ask(() => qi.service("broker", BrokerDefinition).explain(request));
    if (flags.json) return print(json(explanation));
    const rows = explanation.rules.map(({ capability, on, allowed, trace }) => [
      capability,
      on,
      allowed ? "allowed" : "denied",
      trace.at(-1)?.detail ?? "",
    ]);
    print(
      `mode: ${settings.mode} · sandbox: ${settings.sandbox}\n${table([["GRANT", "ON", "VERDICT", "WHY"], ...rows])}`,
    );
    const rules = Object.entries(listsOf(settings.policy)).flatMap(([key, list]) => list.map((value) => [key, value]));
    return rules.length > 0 ? print(`\n${table([["RULE", "VALUE"], ...rules])}`) : undefined;
  });
}

export function addRuleCommand(invocation: Invocation, key: string, value: string): Promise<undefined> {
  return changeRule(invocation, key, (list) => [...new Set([...list, value])]);
}

export function removeRuleCommand(invocation: Invocation, key: string, value: string): Promise<undefined> {
  return changeRule(invocation, key, (list) => {
    if (list.includes(value)) return list.filter((each) => each !== value);
    throw new Refusal(`The project's ${key} does not have that. To see where each rule comes from: qi config`);
  });
}

export async function trustCommand(invocation: Invocation): Promise<number> {
  const { flags, home } = invocation;
  const paths = pathsOf(invocation, workspaceOf(invocation));
  const { distrust, readDeclaration, trust } = await import("../config/trust.ts");
  const report = (trusted: boolean, text: string, widening: object = {}): number => {
    print(flags.json ? json({ file: paths.repository, trusted, widening }) : text);
    return EXIT.completed;
  };
  prepareHome(home);
  if (flags.revoke) {
    distrust(paths);
    return report(false, `${DECLARATION} is not trusted: only its bans apply.`);
  }
  if (!existsSync(paths.repository)) return report(false, `There is no ${DECLARATION} here, so nothing to trust.`);
  const declaration = readDeclaration(paths);
  const { widening, trusted } = declaration;
  // Whole, since a value that was cut short could hide anything.
  const lines = widening.map(([key, value]) => `  ${plain(key).replaceAll("\n", " ")} = ${json(value)}`);
  if (!flags.json)
    print(
      [`With trust, ${DECLARATION} sets:`, ...(lines.length > 0 ? lines : ["  nothing beyond its bans"])].join("\n"),
    );
  if (flags.dryRun || trusted)
    return report(trusted, trusted ? "It is trusted." : "It is not trusted.", Object.fromEntries(widening));
  if (!(await confirm(invocation, "Trust it?"))) return EXIT.cancelled;
  trust(paths, declaration);
  return report(true, "Trusted, until its content changes.", Object.fromEntries(widening));
}

export function listsOf(policy: Policy = Policy.create()): Record<string, string[]> {
  return {
    "commands.allow": policy.allowCommands,
    "commands.deny": policy.denyCommands,
    "paths.deny_read": policy.denyRead,
    "paths.deny_write": policy.denyWrite,
    "paths.sensitive": policy.sensitive,
    "paths.reveal": policy.reveal,
    "paths.mounts": policy.mounts.map(({ id, path }) => `${path} (mount:${id}/)`),
    "paths.writable": policy.writable,
    "network.allow": policy.hosts?.names ?? [],
    "network.fetch_private": policy.privateHosts,
  };
}

async function changeRule(
  invocation: Invocation,
  key: string,
  change: (list: string[]) => string[],
): Promise<undefined> {
  prepareHome(invocation.home);
  const { policy: file } = pathsOf(invocation, workspaceOf(invocation));
  const config = (await import("../config/edit.ts")).editConfig(file, { [key]: change });
  const list = new Map(leaves(config)).get(key);
  return print(invocation.flags.json ? json({ file, key, list }) : `${key} = ${json(list)}\nin ${plain(file)}`);
}
