// While a Session has tasks, its sandboxes share the network namespace of one that runs nothing but
// the relay. So a server stays within reach when the sandbox for commands is replaced.
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import type { Instance } from "./instance.ts";

export interface Share {
  holder: Instance;
  leave(): Promise<void>;
}

interface Held {
  holder: Instance;
  users: number;
}

/** Two sandboxes of a Session can reach each other's servers only if this is the same for both. */
export function networkOf({ policy }: Scope, { kind, network }: Sandbox): string {
  if (kind === "host" || (network && !policy?.hosts)) return "host";
  // A holder's relay reaches its allow-list, so a Run with another list gets another holder.
  return JSON.stringify([kind, network && policy?.hosts?.names.toSorted()]);
}

export class Loopbacks {
  readonly #held = new Map<string, Held>();

  /** Nothing, if no task of the Session's holds that network. */
  join(scope: Scope, sandbox: Sandbox): Share | undefined {
    const key = keyOf(scope, sandbox);
    const held = this.#held.get(key);
    if (!held?.holder.alive) return undefined;
    held.users += 1;
    const leave = async (): Promise<void> => {
      held.users -= 1;
      if (held.users > 0) return;
      if (this.#held.get(key) === held) this.#held.delete(key);
      await held.holder.close();
    };
    return { holder: held.holder, leave };
  }

  /** Nothing, if the sandbox has no network namespace to share. */
  async hold(scope: Scope, sandbox: Sandbox, start: () => Promise<Instance>): Promise<Share | undefined> {
    if (networkOf(scope, sandbox) === "host" || (sandbox.kind === "local" && process.platform !== "linux"))
      return undefined;
    const key = keyOf(scope, sandbox);
    if (!this.#held.get(key)?.holder.alive) this.#held.set(key, { holder: await start(), users: 0 });
    return this.join(scope, sandbox);
  }
}

function keyOf(scope: Scope, sandbox: Sandbox): string {
  return `${scope.session?.id} ${networkOf(scope, sandbox)}`;
}
