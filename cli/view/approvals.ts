import type { Wants } from "../../proto/gen/qi/v1/types.ts";
import type { ActionView } from "../client/actions.ts";
import type { Phrase, Say } from "./words/index.ts";

/** What an approval that is kept would allow. */
export function describeRememberedGrant(
  say: Say,
  { allow, mounts, reveal, domains, commands, sockets, writable }: Wants,
): string {
  const files = allow.includes("execute")
    ? "keepsCommands"
    : allow.includes("write")
      ? "keepsWrite"
      : allow.includes("verify") && "keepsVerify";
  return [
    ...(files ? [say(files)] : []),
    ...(allow.includes("background") ? [say("keepsTasks")] : []),
    ...(allow.includes("delegate") ? [say("keepsChildren")] : []),
    ...(commands.length > 0 ? [say("keepsCommand")] : []),
    ...[...mounts, ...reveal].map((path) => say("keepsReading", path.replace(/^\.\//, ""))),
    ...writable.map((path) => say("keepsWriting", path)),
    ...[...domains, ...sockets].map((host) => say("keepsHost", host)),
  ].join(", ");
}

/** For a command that asks for more than its sandbox gives: what it would reach, and what no undo would cover. */
export function listCautions({ asked, prepared }: ActionView): Phrase[] {
  if (!prepared?.reason || !asked?.wants) return [];
  const { unsandboxed, allow, domains, mounts, writable, sockets } = asked.wants;
  if (unsandboxed) return [["leavesSandbox"]];
  const sensitive = prepared.resources.filter((each) => each.sensitive).map(({ name }) => name);
  return [
    ...domains.map((host): Phrase => ["reachesHost", host]),
    ...mounts.map((path): Phrase => ["readsPath", path]),
    ...sensitive.map((path): Phrase => ["isSensitive", path]),
    ...writable.map((path): Phrase => ["writesPath", path]),
    ...(writable.length > 0 && allow.includes("write") ? [["writesWorkspace"] satisfies Phrase] : []),
    ...sockets.map((path): Phrase => ["reachesSocket", path]),
  ];
}
