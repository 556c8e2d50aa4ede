import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import { maskText } from "../../proto/runtime/secrets.ts";
import { isSecretName, mayBeSecret } from "../../proto/runtime/variables.ts";
import type { Environment } from "../home.ts";

/** Ways to reach the user's other processes, and Qi itself. */
const DOORS = /^(QI_|DOCKER_|DBUS_|SSH_|GPG_|TMUX|XAUTHORITY$|XDG_RUNTIME_DIR$|DISPLAY$|WAYLAND_DISPLAY$)/;
/** What a shell sets for itself. */
const SHELL_STATE = /^(_|PWD|OLDPWD|SHLVL|IFS|OPTIND)$/;
/** git's way of passing settings: the count is useless, and fatal, without the names. */
const GIT_SETTING_NAME = /^GIT_CONFIG_KEY_\d+$/;
const SECRET_VALUE = /:\/\/[^/\s:@]*:[^/\s@]+@|-----BEGIN [A-Z ]*PRIVATE KEY|^Authorization:/i;

/** A deployment's commands run in another system, where this terminal's paths mean nothing. */
export function forDeployment({ CI, TZ }: Environment): Record<string, string> {
  const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  return { PATH, HOME: "/tmp", LANG: "C.UTF-8", ...(CI && { CI }), ...(TZ && { TZ }) };
}

/** The environment for a Run's commands: this terminal's, without what is or looks like a secret. */
export function scrub(
  environment: Environment,
  keyVariables: readonly string[],
  secrets: readonly Fingerprint[],
): Record<string, string> {
  const kept: Record<string, string> = {};
  for (const [name, value] of Object.entries(environment)) {
    if (value === undefined || DOORS.test(name) || SHELL_STATE.test(name) || keyVariables.includes(name)) continue;
    if (isSecretName(name) && !GIT_SETTING_NAME.test(name)) continue;
    if (!SECRET_VALUE.test(value) && maskText(value, secrets).count === 0) kept[name] = value;
  }
  return kept;
}

/** Those of the variables that MCP servers are declared with which may hold their secrets. */
export function serverSecrets(environment: Environment, variables: readonly string[]): string[] {
  return variables.filter((name) => mayBeSecret(environment[name] ?? ""));
}

export function secretValues(environment: Environment): string[] {
  return Object.entries(environment).flatMap(([name, value]) => (isSecretName(name) && value?.trim()) || []);
}
