import { setTimeout as sleep } from "node:timers/promises";
import { type Channel, type Client, type CompatServiceDefinition, createClient } from "nice-grpc";
import { type ModelGatewayClient, ModelGatewayDefinition } from "../../proto/gen/qi/v1/gateway.ts";
import { type KernelClient, KernelDefinition, type Update } from "../../proto/gen/qi/v1/kernel.ts";
import { OperatorDefinition, type ServiceStatus } from "../../proto/gen/qi/v1/operator.ts";
import { dial } from "../../proto/rpc/connect.ts";
import { isDeployed, readIdentity } from "../../proto/rpc/deployment.ts";
import { isConnectionLost } from "../../proto/rpc/errors.ts";
import { BUILD } from "../../proto/sys/build.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import type { ServiceName } from "../../proto/sys/paths.ts";
import type { Environment } from "../supervisor/home.ts";
import { ensureServices, type SupervisorLink } from "./supervisor-link.ts";

const RETRY_MS = 50;
/** A stream that stayed open this long had reached its service, so its loss begins a new outage. */
const RECOVERED_AFTER_MS = 10 * RETRY_MS;
/** A service that is gone refuses at once. This wait is for one that is stuck, or slow on a busy machine. */
const STATUS_WAIT_MS = 10_000;
/** A service that stays away this long, with its supervisor alive, is not coming back. */
const MAX_OUTAGE_MS: number = overridable("longest outage of a service", 30_000);

export const COMPOSE_ADVICE = "docker compose starts, stops and shows the logs of a deployment's services.";

export function deployedAddress(home: string, name: ServiceName): string {
  return readIdentity(home)?.peers[name]?.address ?? "";
}

/** Returns a service's status, or undefined if it does not answer. It starts no service. */
export async function inspectService(home: string, name: ServiceName): Promise<ServiceStatus | undefined> {
  const channel = dial(home, name);
  const status = createClient(OperatorDefinition, channel).getStatus(
    {},
    { signal: AbortSignal.timeout(STATUS_WAIT_MS) },
  );
  return status.catch(() => undefined).finally(() => channel.close());
}

/** A front end's connection to the services. It starts them if need be, and outlasts their restarts. */
export class Connection {
  readonly kernel: KernelClient;
  readonly gateway: ModelGatewayClient;
  /** It is called before each retry while a service cannot be reached. */
  onOutage: (() => void) | undefined;
  readonly #home: string;
  readonly #environment: Environment;
  readonly #channels = new Map<ServiceName, Channel>();
  /** A deployment has no supervisor. */
  #link: SupervisorLink | undefined;
  /** Streams that find the services gone at the same time share this one attempt to start them. */
  #relinking: Promise<void> | undefined;
  readonly #closing = new AbortController();

  static async connect(home: string, environment: Environment): Promise<Connection> {
    if (!isDeployed(home)) return new Connection(home, environment, await ensureServices(home, environment));
    const build = (await inspectService(home, "kernel"))?.build;
    if (!build)
      throw new Error(
        `The deployment's kernel does not answer at ${deployedAddress(home, "kernel")}. ${COMPOSE_ADVICE}`,
      );
    if (build !== BUILD)
      throw new Refusal(`The deployment is another build of Qi (${build}; this is ${BUILD}). Build its image again.`);
    return new Connection(home, environment, undefined);
  }

  private constructor(home: string, environment: Environment, link: SupervisorLink | undefined) {
    this.#home = home;
    this.#environment = environment;
    this.#link = link;
    this.kernel = this.service("kernel", KernelDefinition);
    this.gateway = this.service("model-gateway", ModelGatewayDefinition);
  }

  /** It is aborted on close. A stream with no end of its own needs it, or that stream keeps the process alive. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  get deployed(): boolean {
    return !this.#link;
  }

  service<Service extends CompatServiceDefinition>(name: ServiceName, definition: Service): Client<Service> {
    const channel = this.#channels.get(name) ?? dial(this.#home, name);
    this.#channels.set(name, channel);
    return createClient(definition, channel);
  }

  /**
   * Sends the request again while a service is away, so use it only for one that does no harm when it arrives twice.
   */
  async retrying<T>(request: () => Promise<T>): Promise<T> {
    const since = Date.now();
    while (true) {
      try {
        return await request();
      } catch (error) {
        await this.#waitForServices(error, since);
      }
    }
  }

  /**
   * Yields a stream of events. If the stream breaks, it is opened again from its cursor, so no event is lost or
   * repeated.
   */
  async *follow(after: number, open: (after: number) => AsyncIterable<Update>): AsyncGenerator<Update> {
    let cursor = after;
    for await (const update of this.keepOpen(() => open(cursor))) {
      cursor = update.events.at(-1)?.seq ?? cursor;
      yield update;
    }
  }

  /** Yields a stream's items, and opens the stream again whenever it breaks. */
  async *keepOpen<T>(open: () => AsyncIterable<T>): AsyncGenerator<T> {
    let lostAt: number | undefined;
    while (true) {
      const openedAt = Date.now();
      try {
        return yield* open();
      } catch (error) {
        if (!lostAt || Date.now() - openedAt > RECOVERED_AFTER_MS) lostAt = Date.now();
        await this.#waitForServices(error, lostAt);
      }
    }
  }

  /** Starts the services again if they have stopped, and forgets how they ended. A long-lived front end needs this. */
  async renew(): Promise<void> {
    if (this.#link?.open === false) this.#relinking ??= this.#relink();
    await this.#relinking;
  }

  close(): void {
    this.#closing.abort();
    for (const channel of this.#channels.values()) channel.close();
    this.#link?.close();
  }

  /** Waits a moment for a lost service, and starts a new set if the whole one is gone. Throws anything else. */
  async #waitForServices(error: unknown, since: number): Promise<void> {
    if (!isConnectionLost(error) || this.closed.aborted) throw error;
    if (Date.now() - since > MAX_OUTAGE_MS)
      throw new Error(`A service cannot be reached. ${this.deployed ? COMPOSE_ADVICE : "Try: qi services restart"}`);
    this.onOutage?.();
    await sleep(RETRY_MS);
    if (this.#link?.status?.failure) throw new Error(this.#link.status.failure);
    if (this.#link?.status?.processes[0]?.state === "stopping") throw new Error("The services were stopped.");
    if (this.closed.aborted) throw error;
    await this.renew();
  }

  async #relink(): Promise<void> {
    this.#link = await ensureServices(this.#home, this.#environment).finally(() => {
      this.#relinking = undefined;
    });
    if (this.closed.aborted) this.#link.close();
  }
}
