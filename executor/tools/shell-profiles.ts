// A profile is a language that a `shell` call can be written in.
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_COMMAND_TIMEOUT_MS } from "../base/limits.ts";
import { findProgram } from "../base/programs.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";

export const PROFILES = ["bash", "sh", "pwsh", "python", "node"] as const;
export type Profile = (typeof PROFILES)[number];

const INTERPRETERS: Record<Profile, [string, ...string[]]> = {
  bash: ["bash"],
  sh: ["sh", "-c"],
  pwsh: ["pwsh", "-NoProfile", "-Command"],
  python: ["python3", "-c"],
  node: ["node", "-e"],
};

/**
 * Wraps a command in its interpreter. A bash command is left as it is, so that it matches the user's approval rules.
 */
export function toCommandLine(command: string, profile: Profile = "bash"): string {
  return profile === "bash" ? command : [...INTERPRETERS[profile], quote(command)].join(" ");
}

export function profilesOnPath({ environment, origin }: Scope): Profile[] {
  return PROFILES.filter((profile) => findProgram(INTERPRETERS[profile][0], environment.PATH, origin));
}

/** Throws a Refusal if Docker does not work here. */
export async function profilesInImage(sandboxes: Sandboxes, scope: Scope): Promise<Profile[]> {
  let output = "";
  await sandboxes.probe(scope, "docker", {
    line: PROFILES.map((profile) => `command -v ${INTERPRETERS[profile][0]} >/dev/null && echo ${profile}`).join("; "),
    timeoutMs: DEFAULT_COMMAND_TIMEOUT_MS,
    onOutput(chunk): void {
      output += chunk;
    },
  });
  return PROFILES.filter((profile) => output.split("\n").includes(profile));
}
