import type { Wants } from "../../proto/gen/qi/v1/types.ts";
import type { Say } from "./words.ts";

/** What an approval that is kept would allow. */
export function keeping(say: Say, { allow, mounts, reveal, domains, commands }: Wants): string {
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
    ...domains.map((host) => say("keepsHost", host)),
  ].join(", ");
}
