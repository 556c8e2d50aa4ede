// Starts the services at login through a systemd user unit.

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { codeOf, messageOf, Refusal, rethrowIfBug } from "../../../../proto/sys/errors.ts";
import { expandHome } from "../../../../proto/sys/paths.ts";
import { quote } from "../../../../proto/sys/shell.ts";
import type { Environment } from "../../../supervisor/home.ts";
import type { LoginJob, ServiceManager } from "./service-manager.ts";

const COMMAND_TIMEOUT_MS = 30_000;
const LINGER_ADVICE =
  "systemd starts them only when you log in, and ends them when you log out. To run them from boot: loginctl enable-linger";

export function createSystemd(environment: Environment): ServiceManager {
  const { XDG_CONFIG_HOME = "" } = environment;
  const configDirectory = isAbsolute(XDG_CONFIG_HOME) ? XDG_CONFIG_HOME : expandHome("~/.config", environment);
  const locate = (name: string): string => join(configDirectory, "systemd/user", `${name}.service`);
  return {
    name: "systemd",
    locate,
    async install(job): Promise<string | undefined> {
      await requireUserManager(job, environment);
      await installUnit(locate(job.name), formatUnit(job), environment);
      return (await isLingering(environment)) ? undefined : LINGER_ADVICE;
    },
    async uninstall(name): Promise<void> {
      // Stopping the unit would kill the Runs of the services that it started, so it is only disabled.
      await runProgram("systemctl", ["--user", "disable", `${name}.service`], environment);
      rmSync(locate(name), { force: true });
      await runProgram("systemctl", ["--user", "daemon-reload"], environment);
    },
  };
}

/**
 * The unit only does what `qi services start` does, and then stays active, so that systemd leaves the supervisor alone.
 * It has no ExecStop, because `qi services stop` would cancel the very Runs that should go on after the reboot.
 */
function formatUnit({ script, variables }: LoginJob): string {
  const assignments = Object.entries(variables).map(([name, value]) => quoteForUnit(`${name}=${value}`));
  // systemd expands variables in ExecStart but not in Environment, so `$` is escaped only in the script's path.
  const scriptWord = quoteForUnit(script).replaceAll("$", () => "$$");
  return `# Written by \`qi services install\`. To remove it: qi services uninstall
[Unit]
Description=Qi's services

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh ${scriptWord}
Environment=${assignments.join(" ")}
# All processes end at once, so a command that the shutdown cuts short is not recorded as having failed by itself.
KillMode=mixed
# A command that runs out of memory must not take the services with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

/** Quotes one word as systemd.syntax(7) describes, and keeps a `%` from being read as a specifier. */
function quoteForUnit(word: string): string {
  const escaped = word
    .replace(/["\\]/g, "\\$&")
    .replace(/\p{Cc}/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .replaceAll("%", "%%");
  return `"${escaped}"`;
}

async function requireUserManager({ script }: LoginJob, environment: Environment): Promise<void> {
  try {
    await runProgram("systemctl", ["--user", "show-environment"], environment);
  } catch (error) {
    rethrowIfBug(error);
    throw new Refusal(
      `There is no systemd for this user here (${messageOf(error)}). ` +
        `Have this system start Qi at boot in its own way, such as with this line in crontab -e: @reboot /bin/sh ${quote(script)}`,
    );
  }
}

async function installUnit(path: string, text: string, environment: Environment): Promise<void> {
  const isNew = !existsSync(path);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flush: true });
  try {
    // The whole path lets systemd find the unit even if its own XDG_CONFIG_HOME is another. Enabling also reloads.
    await runProgram("systemctl", ["--user", "enable", path], environment);
  } catch (error) {
    if (isNew) rmSync(path);
    throw error;
  }
}

/** Lingering is logind's setting that runs a user's systemd from boot, and keeps it after the last logout. */
async function isLingering(environment: Environment): Promise<boolean> {
  const args = ["show-user", `${process.getuid?.()}`, "--property=Linger", "--value"];
  const answer = await runProgram("loginctl", args, environment).catch(rethrowIfBug);
  return answer?.trim() === "yes";
}

async function runProgram(program: string, args: string[], env: Environment): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(program, args, { env, timeout: COMMAND_TIMEOUT_MS });
    return stdout;
  } catch (error) {
    rethrowIfBug(error);
    if (codeOf(error) === "ENOENT") throw new Error(`${program} is not on PATH`);
    throw new Error(messageOf(error).trim().replaceAll("\n", ": "));
  }
}
