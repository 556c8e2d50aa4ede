// A briefing is what the runtime tells the model beside a prompt: the mode, changes to its grants, and the checks.
// These can change within a Session, so they are not part of the system text.
import type { Check, LeaseCapability, Policy, RunMode, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { canAskForGrants } from "./grants.ts";
import { fromRuntime } from "./notes-to-model.ts";

const MODES: Record<RunMode, string> = {
  no_mode: "",
  ask: "Mode: ask. Only reading tools run. Answer the question, and change nothing.",
  plan: "Mode: plan. Only reading tools run. Research the task, then submit a step-by-step plan with the plan tool. Whoever carries it out sees nothing else, so include the task itself, the files to change and how to check the result.",
  agent: "Mode: agent. You may use every tool that you were granted.",
};

const CAPABILITIES: Partial<Record<LeaseCapability, string>> = {
  write: "change files",
  execute: "run commands",
  verify: "run the checks",
  background: "start background tasks",
  delegate: "delegate",
};

/** `earlier` are the options that the model was last told of. Returns an empty text if there is nothing to say. */
export function writeBriefing(
  options: RunOptions,
  earlier: RunOptions | undefined,
  checks: readonly Check[],
  note = "",
): string {
  const lines: string[] = [];
  const staysInAgentMode = options.mode === "agent" && (earlier?.mode ?? "agent") === "agent";
  if (!staysInAgentMode) lines.push(MODES[options.mode]);
  // A Run that cannot ask has its first grants in the system text.
  if (earlier || canAskForGrants(options)) lines.push(...describeChangedGrants(options, earlier));
  if (note) lines.push(note);
  const dueChecks = checks.filter(({ onRequest, always }) => !onRequest && (always || options.mode !== "ask"));
  if (dueChecks.length > 0) lines.push(describeChecks(dueChecks));
  return lines.length > 0 ? fromRuntime(lines.join("\n")) : "";
}

function describeChangedGrants(options: RunOptions, earlier: RunOptions | undefined): string[] {
  const lines: string[] = [];
  const [grants, earlierGrants] = [listGrants(options), listGrants(earlier ?? options)];
  const gained = grants.filter((grant) => !earlierGrants.includes(grant));
  if (gained.length > 0) lines.push(`You may now: ${gained.join("; ")}.`);
  const lost = earlierGrants.filter((grant) => !grants.includes(grant));
  const lossOpening = canAskForGrants(options) ? "Qi will now ask the user before you" : "You may no longer";
  if (lost.length > 0) lines.push(`${lossOpening}: ${lost.join("; ")}.`);
  const knownMounts = describeMounts(earlier?.policy);
  const newMounts = describeMounts(options.policy).filter((mount) => !knownMounts.includes(mount));
  if (newMounts.length > 0) lines.push(`You may also read: ${newMounts.join(", ")}.`);
  const hosts = describeHosts(options);
  if (hosts !== describeHosts(earlier)) lines.push(`The network now reaches: ${hosts || "nothing"}.`);
  return lines;
}

/** Each grant is worded to follow "You may". The network and the mounts have lines of their own. */
function listGrants({ allow, safe, commands, policy }: RunOptions): string[] {
  if (safe) return [];
  return [
    ...allow.flatMap((capability) => CAPABILITIES[capability] ?? []),
    ...commands.map((command) => `run \`${command}\``),
    ...(policy?.reveal ?? []).map((path) => `read ${path}`),
    ...(policy?.writable ?? []).map((path) => `write to ${path}`),
    ...(policy?.sockets ?? []).map((path) => `connect to ${path}`),
    ...(policy?.passedVariables ?? []).map((name) => `use $${name} in commands`),
  ];
}

export function describeMounts(policy: Policy | undefined): string[] {
  return (policy?.mounts ?? []).map(({ id, path }) => `${path} (mount:${id}/)`);
}

function describeHosts(options: RunOptions | undefined): string {
  if (!options?.allow.includes("network")) return "";
  return options.policy?.hosts?.names.join(", ") ?? "any host";
}

function describeChecks(checks: readonly Check[]): string {
  const named = checks.map(({ name, command }) => (checks.length > 1 ? `\`${command}\` (${name})` : `\`${command}\``));
  const when = checks.some(({ always }) => always) ? "When you stop" : "When you stop after changing files";
  return `${when}, Qi itself runs ${named.join(", ")}. The task is done only if that passes.`;
}
