import { ExecutorDefinition, Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { forDeployment, scrub } from "./environment.ts";
import { Providers } from "./provider.ts";

/** All that the executor needs to find its programs. */
export function bareEnvironment(qi: Connection, environment: Environment): Record<string, string> {
  return qi.deployed ? forDeployment(environment) : { PATH: environment.PATH ?? "" };
}

/** Throws, with the way to mend it, unless a command runs in the settings' sandbox. */
export async function probeSandbox(
  qi: Connection,
  { sandbox, policy }: Settings,
  environment: Environment,
): Promise<void> {
  const request = { environment: bareEnvironment(qi, environment), sandbox, policy: { container: policy?.container } };
  await qi.service("executor", ExecutorDefinition).describe(request);
}

/** What a Run here would give the executor, for work that is no Run's. */
export async function scopeOutsideRun(
  qi: Connection,
  workspace: string,
  settings: Settings,
  all: Environment,
): Promise<Scope> {
  const { keyVariables, keys: values } = await Providers.open(qi, settings, all);
  const { secrets: keys } = await qi.retrying(() => qi.gateway.fingerprint({ keys: values }));
  const scrubbed = scrub(all, { ...settings, keyVariables, keys }, qi.deployed);
  return Scope.create({
    ...scrubbed,
    workspace,
    origin: workspace,
    policy: settings.policy,
    userCommands: settings.verify,
  });
}
