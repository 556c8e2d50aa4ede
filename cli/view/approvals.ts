// Describes what an approval would allow, for the person who is asked to give it.
import type { Wants } from "../../proto/gen/qi/v1/types.ts";
import type { ActionView } from "../client/actions.ts";
import type { Phrase, Translate } from "./words/index.ts";

/**
 * Lists what an approval would allow from now on, if it is remembered for the Session or the project. `wants` has the
 * permissions that the denied call asked for.
 */
export function describeRememberedGrant(say: Translate, wants: Wants): string {
  const { allow, mounts, reveal, domains, commands, sockets, writable } = wants;
  const allowed: string[] = [];
  if (allow.includes("execute")) allowed.push(say("keepsCommands"));
  else if (allow.includes("write")) allowed.push(say("keepsWrite"));
  else if (allow.includes("verify")) allowed.push(say("keepsVerify"));
  if (allow.includes("background")) allowed.push(say("keepsTasks"));
  if (allow.includes("delegate")) allowed.push(say("keepsChildren"));
  if (commands.length > 0) allowed.push(say("keepsCommand"));
  for (const path of [...mounts, ...reveal]) allowed.push(say("keepsReading", path.replace(/^\.\//, "")));
  for (const path of writable) allowed.push(say("keepsWriting", path));
  for (const host of [...domains, ...sockets]) allowed.push(say("keepsHost", host));
  return allowed.join(", ");
}

/**
 * Returns the warnings for a command that asks for access beyond its sandbox: what it could reach, and what undo would
 * not cover. Only such a command has a `reason`.
 */
export function listCautions({ asked, prepared }: ActionView): Phrase[] {
  if (!prepared?.reason || !asked?.wants) return [];
  const { unsandboxed, allow, domains, mounts, writable, sockets } = asked.wants;
  if (unsandboxed) return [["leavesSandbox"]];
  const sensitive = prepared.resources.filter((each) => each.sensitive).map(({ name }) => name);
  const cautions: Phrase[] = [];
  for (const host of domains) cautions.push(["reachesHost", host]);
  for (const path of mounts) cautions.push(["readsPath", path]);
  for (const path of sensitive) cautions.push(["isSensitive", path]);
  for (const path of writable) cautions.push(["writesPath", path]);
  if (writable.length > 0 && allow.includes("write")) cautions.push(["writesWorkspace"]);
  for (const path of sockets) cautions.push(["reachesSocket", path]);
  return cautions;
}
