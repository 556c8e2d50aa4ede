// Decides which of this terminal's variables a Run's commands get, and what the executor is told of the others.
import { randomBytes } from "node:crypto";
import {
  findSecretValues,
  findSecretValuesInSensitiveText,
  holdsCredential,
  keepWorthMasking,
  withoutCredentials,
} from "../../proto/domain/credentials.ts";
import { isSecretName, mayBeSecret } from "../../proto/domain/mcp-variables.ts";
import { fingerprintOf, maskText } from "../../proto/domain/secrets.ts";
import { type Fingerprint, Policy, type Withheld } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Environment } from "../supervisor/home.ts";

/** These variables lead to the user's other processes. */
const DESKTOP = /^(DOCKER_|DBUS_|SSH_|GPG_|TMUX|XAUTHORITY$|XDG_RUNTIME_DIR$|DISPLAY$|WAYLAND_DISPLAY$)/;
/** These variables are Qi's own, or a shell sets them for itself. */
const LEFT_OUT = /^(QI_.*|_|PWD|OLDPWD|SHLVL|IFS|OPTIND)$/;
/** git passes settings in these variables, and refuses to run if one of them is missing. */
const GIT_SETTING = /^GIT_CONFIG_((KEY|VALUE)_\d+|PARAMETERS)$/;
/** A switch is no secret, whatever its name, and nor are the public keys that corepack checks downloads with. */
const SWITCH = /^(|0|1|true|false)$/i;
const PUBLIC_NAME = /^COREPACK_INTEGRITY_KEYS$/;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY/;

export interface ScrubRules {
  /** These are the variables of providers' keys, and those keys' fingerprints. No setting passes them to a command. */
  keyVariables: readonly string[];
  keys: readonly Fingerprint[];
  /** The variables that MCP servers are declared with. */
  serverVariables: readonly string[];
  policy: Policy | undefined;
}

export interface ScrubbedEnvironment {
  environment: Record<string, string>;
  withheld: Omit<Withheld, "ports">;
}

/** A deployment's commands run in another system, where this terminal's paths mean nothing. */
export function buildDeploymentEnvironment({ CI, TZ }: Environment): Record<string, string> {
  const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  const environment: Record<string, string> = { PATH, HOME: "/tmp", LANG: "C.UTF-8" };
  if (CI) environment.CI = CI;
  if (TZ) environment.TZ = TZ;
  return environment;
}

/** Splits this terminal's environment into what commands get, and what is or looks like a secret. */
export function scrubEnvironment(all: Environment, rules: ScrubRules, deployed = false): ScrubbedEnvironment {
  const { keyVariables, keys, serverVariables, policy = Policy.create() } = rules;
  const environment: ScrubbedEnvironment["environment"] = deployed ? buildDeploymentEnvironment(all) : {};
  const withheld: ScrubbedEnvironment["withheld"] = { variables: [], desktop: {} };
  const salt = randomBytes(16).toString("hex");
  for (const [name, value] of Object.entries(all)) {
    if (value === undefined) continue;
    const isKey = keyVariables.includes(name) || maskText(value, keys).count > 0;
    const isPassed = policy.passedVariables.includes(name) || namesSocket(name, value, policy);
    if (isKey && isPassed)
      throw new Refusal(
        `${name} holds a model provider's key, and no command gets one. Do not pass it, or give it a key of its own.`,
      );
    if (LEFT_OUT.test(name)) continue;
    const isNamedSecret = hasSecretName(name, value) || (serverVariables.includes(name) && mayBeSecret(value));
    const isSecret = isKey || isNamedSecret || holdsCredential(value) || PRIVATE_KEY.test(value);
    const isDesktop = DESKTOP.test(name);
    if (isSecret || isDesktop) {
      const values = isKey ? [] : listValuesToMask(value, isNamedSecret && !isDesktop);
      withheld.variables.push({ name, secrets: values.map((each) => fingerprintOf(each, salt)), passable: !isKey });
    }
    if (isDesktop && !isKey && !deployed) withheld.desktop[name] = value;
    if (isPassed) environment[name] = value;
    else if (deployed || isDesktop) continue;
    else if (GIT_SETTING.test(name)) environment[name] = isKey ? "" : withoutCredentials(value);
    else if (!isSecret) environment[name] = value;
  }
  return { environment, withheld };
}

export function listSecretValues(environment: Environment): string[] {
  const secrets = Object.entries(environment).filter(([name]) => isSecretName(name));
  return secrets.map(([, value]) => value?.trim() ?? "").filter((value) => value !== "");
}

function hasSecretName(name: string, value: string): boolean {
  return isSecretName(name) && !GIT_SETTING.test(name) && !PUBLIC_NAME.test(name) && !SWITCH.test(value);
}

/** A value that is a secret is masked whole. If it is a document or an address, so are the secrets inside it. */
function listValuesToMask(value: string, isWholeSecret: boolean): string[] {
  if (!isWholeSecret) return findSecretValues(value);
  return [...new Set([...keepWorthMasking([value.trim()]), ...findSecretValuesInSensitiveText(value)])];
}

/** A socket is of little use without the variable by which its clients find it, such as SSH_AUTH_SOCK. */
function namesSocket(name: string, value: string, { sockets }: Policy): boolean {
  return DESKTOP.test(name) && sockets.includes(value.replace(/^unix:(\/\/|path=)/, ""));
}
