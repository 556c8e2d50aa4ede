import { setTimeout as sleep } from "node:timers/promises";
import { type Channel, type Client, type CompatServiceDefinition, createClient } from "nice-grpc";
import { type ModelGatewayClient, ModelGatewayDefinition } from "../../proto/gen/qi/v1/gateway.ts";
import { type KernelClient, KernelDefinition, type Update } from "../../proto/gen/qi/v1/kernel.ts";
import { OperatorDefinition, type ServiceStatus } from "../../proto/gen/qi/v1/operator.ts";
import { dial, isLost } from "../../proto/runtime/connect.ts";
import type { ServiceName } from "../../proto/runtime/paths.ts";
import type { Environment } from "../home.ts";
import { ensureServices, type Link } from "./services.ts";

const RETRY_MS = 50;
const STATUS_WAIT_MS = 2000;
/** A service that stays away this long, with its supervisor alive, is not coming back. */
const MAX_OUTAGE_MS = 30_000;

/** What a running service says of itself, or nothing if it does not answer. Starts nothing. */
export async function inspectService(home: string, name: ServiceName): Promise<ServiceStatus | undefined> {
  const channel = dial(home, name);
  const status = createClient(OperatorDefinition, channel).getStatus(
    {},
    { signal: AbortSignal.timeout(STATUS_WAIT_MS) },
  );
  return status.catch(() => undefined).finally(() => channel.close());
}

/** A front end's connection to the services. It starts them if need be, and outlasts their restarts. */
export class Qi {
  readonly kernel: KernelClient;
  readonly gateway: ModelGatewayClient;
  readonly #home: string;
  readonly #environment: Environment;
  readonly #channels: Channel[] = [];
  #link: Link;

  static async connect(home: string, environment: Environment): Promise<Qi> {
    return new Qi(home, environment, await ensureServices(home, environment));
  }

  private constructor(home: string, environment: Environment, link: Link) {
    this.#home = home;
    this.#environment = environment;
    this.#link = link;
    this.kernel = this.service("kernel", KernelDefinition);
    this.gateway = this.service("model-gateway", ModelGatewayDefinition);
  }

  service<Service extends CompatServiceDefinition>(name: ServiceName, definition: Service): Client<Service> {
    const channel = dial(this.#home, name);
    this.#channels.push(channel);
    return createClient(definition, channel);
  }

  /** For a request that does no harm when it arrives twice. */
  async ask<T>(request: () => Promise<T>): Promise<T> {
    for (const since = Date.now(); ; ) {
      try {
        return await request();
      } catch (error) {
        await this.#weather(error, since);
      }
    }
  }

  /** A stream of events that is opened again from its cursor when it breaks: no gap, no repeat. */
  async *follow(after: number, open: (after: number) => AsyncIterable<Update>): AsyncGenerator<Update> {
    let cursor = after;
    for (let lostAt: number | undefined; ; ) {
      const openedAt = Date.now();
      try {
        for await (const update of open(cursor)) {
          cursor = update.events.at(-1)?.seq ?? cursor;
          yield update;
        }
        return;
      } catch (error) {
        if (!lostAt || Date.now() - openedAt > 10 * RETRY_MS) lostAt = Date.now();
        await this.#weather(error, lostAt);
      }
    }
  }

  close(): void {
    for (const channel of this.#channels) channel.close();
    this.#link.close();
  }

  /** Waits a moment for a lost service, and starts a new set if the whole one is gone. Throws anything else. */
  async #weather(error: unknown, since: number): Promise<void> {
    if (!isLost(error)) throw error;
    if (Date.now() - since > MAX_OUTAGE_MS) throw new Error("A service cannot be reached. Try: qi services restart");
    await sleep(RETRY_MS);
    if (this.#link.status?.failure) throw new Error(this.#link.status.failure);
    if (this.#link.status?.processes[0]?.state === "stopping") throw new Error("The services were stopped.");
    if (!this.#link.open) this.#link = await ensureServices(this.#home, this.#environment);
  }
}
