import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { formatLogLine } from "../../proto/rpc/log.ts";
import { BUILD } from "../../proto/sys/build.ts";
import { logPath, SERVICES, socketPath } from "../../proto/sys/paths.ts";
import { claimSocketDirectory } from "./home.ts";
import { appendLog } from "./log-file.ts";
import type { ProcessStatus, Status } from "./protocol.ts";
import { type ServiceObserver, ServiceProcess } from "./service-process.ts";

/** Starts the five services, restarts one that dies, and ends them all when nobody has used them for a while. */
export class Supervisor {
  readonly #home: string;
  readonly #idleMs: number;
  readonly #ownStatus: ProcessStatus;
  readonly #services: ServiceProcess[];
  readonly #clients = new Set<Socket>();
  /** These clients keep the services up. */
  readonly #users = new Set<Socket>();
  #idleTimer: NodeJS.Timeout | undefined;
  #failure: string | undefined;

  /** The caller holds the lock, so any socket that is there is stale. */
  constructor(home: string, idleMs: number) {
    const socket = socketPath(home, "supervisor");
    this.#home = home;
    this.#idleMs = idleMs;
    this.#ownStatus = {
      name: "supervisor",
      pid: process.pid,
      state: "starting",
      address: `unix://${socket}`,
      startedAtMs: Date.now(),
      restarts: 0,
    };
    rmSync(claimSocketDirectory(home), { recursive: true });
    claimSocketDirectory(home);
    const observer: ServiceObserver = {
      onChange: (): void => this.#handleChange(),
      onFailure: (reason): void => void this.stop(reason),
    };
    this.#services = SERVICES.map((name) => new ServiceProcess(home, name, observer));
    createServer((client) => this.#acceptClient(client)).listen(socket);
    this.#log("info", "started");
  }

  async stop(failure?: string): Promise<void> {
    if (this.#ownStatus.state === "stopping") return;
    this.#ownStatus.state = "stopping";
    this.#failure = failure;
    this.#log(failure ? "error" : "info", failure ?? "stopping");
    this.#handleChange();
    await Promise.all(this.#services.map((service) => service.stop()));
    rmSync(claimSocketDirectory(this.#home), { recursive: true });
    process.exit(failure ? 1 : 0);
  }

  get #isBusy(): boolean {
    return this.#services.some(({ busy }) => busy);
  }

  get #isAwake(): boolean {
    return this.#services.some(({ awake }) => awake);
  }

  #acceptClient(client: Socket): void {
    this.#clients.add(client);
    client.on("close", () => {
      this.#clients.delete(client);
      if (this.#users.delete(client)) this.#handleChange();
    });
    createInterface({ input: client })
      .on("error", () => client.destroy())
      .on("line", (request) => this.#handleRequest(client, request));
    this.#sendStatus(client);
  }

  #handleRequest(client: Socket, request: string): void {
    if (request === "use") this.#users.add(client);
    const isInUse = this.#isBusy || this.#users.size > 0;
    if (request === "stop" || (request === "retire" && !isInUse)) void this.stop();
    this.#handleChange();
  }

  #handleChange(): void {
    if (this.#ownStatus.state === "starting" && this.#services.every(({ status }) => status.state === "running")) {
      this.#ownStatus.state = "running";
    }
    clearTimeout(this.#idleTimer);
    const isNeeded = this.#isBusy || this.#users.size > 0 || this.#isAwake;
    if (!isNeeded) this.#idleTimer = setTimeout(() => void this.stop(), this.#idleMs);
    for (const client of this.#clients) this.#sendStatus(client);
  }

  #sendStatus(client: Socket): void {
    const processes = [this.#ownStatus, ...this.#services.map(({ status }) => status)];
    const status: Status = {
      build: BUILD,
      processes,
      busy: this.#isBusy,
      awake: this.#isAwake,
      users: this.#users.size,
      memoryBytes: process.memoryUsage.rss(),
      failure: this.#failure,
    };
    if (client.writable) client.write(`${JSON.stringify(status)}\n`);
  }

  #log(level: "info" | "error", message: string): void {
    appendLog(logPath(this.#home, "supervisor"), formatLogLine(level, message, { pid: process.pid, build: BUILD }));
  }
}
