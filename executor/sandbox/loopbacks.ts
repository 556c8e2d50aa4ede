// While a Session has tasks, its sandboxes share the network namespace of one that runs nothing but
// the relay and the inlet. So a server stays within reach when the sandbox for commands is replaced.
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isDeployed } from "../../proto/rpc/deployment.ts";
import { socketDirectory } from "../../proto/sys/paths.ts";
import { Forwarder } from "./forwarder.ts";
import type { Instance } from "./instance.ts";

export interface Share {
  holder: Instance;
  /** Absent where ports are not forwarded. */
  forwarder?: Forwarder;
  leave(): Promise<void>;
}

interface Held {
  holder: Instance;
  forwarder?: Forwarder;
  inlet?: string;
  users: number;
}

/** Two sandboxes of a Session can reach each other's servers only if this is the same for both. */
export function networkOf({ policy }: Scope, { kind, network }: Sandbox): string {
  if (kind === "host" || (network && !policy?.hosts)) return "host";
  // A holder's relay reaches its allow-list, so a Run with another list gets another holder.
  return JSON.stringify([kind, network && policy?.hosts?.names.toSorted()]);
}

export class Loopbacks {
  readonly #home: string;
  readonly #held = new Map<string, Held>();

  constructor(home: string) {
    this.#home = home;
  }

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
      await held.forwarder?.close();
      await held.holder.close();
      if (held.inlet) rmSync(held.inlet, { recursive: true, force: true });
    };
    return { holder: held.holder, forwarder: held.forwarder, leave };
  }

  /** Nothing, if the sandbox has no network namespace to share. `start` is given the directory for an inlet. */
  async hold(scope: Scope, sandbox: Sandbox, start: (inlet?: string) => Promise<Instance>): Promise<Share | undefined> {
    const isLinux = process.platform === "linux";
    if (networkOf(scope, sandbox) === "host" || (sandbox.kind === "local" && !isLinux)) return undefined;
    const key = keyOf(scope, sandbox);
    // A deployment's loopback is its container's, which nobody browses.
    const forwards = scope.policy?.forwardPorts && isLinux && !isDeployed(this.#home);
    const known = this.#held.get(key);
    if (known?.holder.alive && !forwards) await known.forwarder?.close();
    if (!known?.holder.alive) {
      const inlet = forwards ? mkdtempSync(join(socketDirectory(this.#home), "inlet-")) : undefined;
      const holder = await start(inlet);
      const forwarder = inlet ? await Forwarder.start(holder, inlet, scope.withheld?.ports ?? []) : undefined;
      this.#held.set(key, { holder, forwarder, inlet, users: 0 });
    }
    return this.join(scope, sandbox);
  }
}

function keyOf(scope: Scope, sandbox: Sandbox): string {
  return `${scope.session?.id} ${networkOf(scope, sandbox)}`;
}
