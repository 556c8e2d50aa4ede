// The allowed values and limits that flags and config files share. This file imports no library, so that a command with
// no config file to read starts faster.

/** `verify` runs checks, `execute` runs commands, `background` starts tasks, and `delegate` starts child agents. */
export const CAPABILITIES = ["write", "verify", "network", "execute", "background", "delegate"] as const;
export const MODES = ["ask", "plan", "agent"] as const;
/** `local` is bubblewrap, or `sandbox-exec` on macOS. `host` is no sandbox. */
export const SANDBOXES = ["local", "landlock", "docker", "host"] as const;
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
/** How much the terminal client shows of each Step. */
export const DENSITIES = ["compact", "standard", "diagnostic"] as const;
/** How the terminal client tells the user that it needs them. */
export const NOTIFICATIONS = ["bell", "desktop", "off"] as const;
export const MAX_STEPS = 10_000;
/** A Run cannot last longer than a lease does. */
export const MAX_TIME_MS: number = 7 * 86_400_000;
export const MAX_RUNS = 100_000;
export const MAX_TOKENS: number = 10 ** 12;
/** The limit of `--best-of`. */
export const MAX_ATTEMPTS = 8;
export const MAX_PROMPT_BYTES: number = 8 * 1024 * 1024;

export const HOST_ADVICE = "must be a host, such as example.org, *.example.com or mirror.lan:8443";

/** Returns the canonical form of a network allow-list entry, or undefined if the text is not a host. */
export function normalizeHost(given: string): string | undefined {
  const [, wildcard = "", rest = ""] = /^(?:https?:\/\/)?(\*\.)?([^/*\s@?#,]+)\/?$/i.exec(given.trim()) ?? [];
  const name = URL.parse(`http://${rest}`)?.hostname.replace(/\.$/, "");
  if (!name || !/^[\w.:[\]-]+$/.test(name) || /^\.|\.$/.test(name)) return undefined;
  const port = /:\d+$/.exec(rest)?.[0] ?? "";
  return wildcard + name + port;
}

export const MAX_SYSTEM_PROMPT_CHARS = 100_000;

/** Where `qi serve` and `qi web` listen by default. */
export const SERVE_PORT = 4096;
export const WEB_PORT = 4317;
/** By default, a deployment's services listen on this port and those after it. */
export const FIRST_DEPLOYMENT_PORT = 7401;

export const VARIABLE_NAME: RegExp = /^(?!QI_)[A-Za-z_]\w*$/;
export const VARIABLE_ADVICE = "must be a variable's name alone, such as DATABASE_URL, and not one of Qi's own";

/** The highest limit that can be set on notices in any 24 hours. */
export const MAX_INTERRUPTIONS = 1000;
