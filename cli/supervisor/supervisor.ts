import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { formatLogLine } from "../../proto/rpc/log.ts";
import { BUILD } from "../../proto/sys/build.ts";
import { logPath, SERVICES, socketPath } from "../../proto/sys/paths.ts";
import { ensureSocketDirectory } from "./home.ts";
import { appendLog } from "./log-file.ts";
import type { ProcessStatus, Status } from "./protocol.ts";
import { type ServiceObserver, ServiceProcess } from "./service-process.ts";

/** Starts the five services, restarts any that dies, and stops them all after `idleMs` of not being needed. */
export class Supervisor {
  readonly #home: string;
  readonly #idleMs: number;
  readonly #ownStatus: ProcessStatus;
  readonly #services: ServiceProcess[];
  readonly #clients = new Set<Socket>();
  /** The clients that have sent `use`, which keeps the services up. Other clients only read the status. */
  readonly #keepAliveClients = new Set<Socket>();
  #idleTimer: NodeJS.Timeout | undefined;
  #failure: string | undefined;

  /** The caller must hold the home's supervisor lock. */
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
    // This process holds the lock, so any existing sockets are stale. It starts with an empty directory.
    removeSocketDirectory(home);
    ensureSocketDirectory(home);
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
    removeSocketDirectory(this.#home);
    process.exit(failure ? 1 : 0);
  }

  /** True while a Run or a background task is in progress. */
  get #hasWorkInProgress(): boolean {
    return this.#services.some(({ busy }) => busy);
  }

  /** True while a watcher waits for its trigger. That prevents the idle shutdown, but not an upgrade to a new build. */
  get #hasWatchers(): boolean {
    return this.#services.some(({ awake }) => awake);
  }

  #acceptClient(client: Socket): void {
    this.#clients.add(client);
    client.on("close", () => {
      this.#clients.delete(client);
      if (this.#keepAliveClients.delete(client)) this.#handleChange();
    });
    createInterface({ input: client })
      .on("error", () => client.destroy())
      .on("line", (request) => this.#handleRequest(client, request));
    this.#sendStatus(client);
  }

  #handleRequest(client: Socket, request: string): void {
    if (request === "use") this.#keepAliveClients.add(client);
    const isInUse = this.#hasWorkInProgress || this.#keepAliveClients.size > 0;
    // A client of another build sends `retire`, so that it can start its own services.
    if (request === "stop" || (request === "retire" && !isInUse)) void this.stop();
    this.#handleChange();
  }

  #handleChange(): void {
    if (this.#ownStatus.state === "starting" && this.#services.every(({ status }) => status.state === "running")) {
      this.#ownStatus.state = "running";
    }
    clearTimeout(this.#idleTimer);
    const isNeeded = this.#hasWorkInProgress || this.#keepAliveClients.size > 0 || this.#hasWatchers;
    if (!isNeeded) this.#idleTimer = setTimeout(() => void this.stop(), this.#idleMs);
    for (const client of this.#clients) this.#sendStatus(client);
  }

  #sendStatus(client: Socket): void {
    const processes = [this.#ownStatus, ...this.#services.map(({ status }) => status)];
    const status: Status = {
      build: BUILD,
      processes,
      busy: this.#hasWorkInProgress,
      awake: this.#hasWatchers,
      users: this.#keepAliveClients.size,
      memoryBytes: process.memoryUsage.rss(),
      failure: this.#failure,
    };
    if (client.writable) client.write(`${JSON.stringify(status)}\n`);
  }

  #log(level: "info" | "error", message: string): void {
    appendLog(logPath(this.#home, "supervisor"), formatLogLine(level, message, { pid: process.pid, build: BUILD }));
  }
}

function removeSocketDirectory(home: string): void {
  // This throws if the directory is not private to this user, so nobody else's is deleted.
  const directory = ensureSocketDirectory(home);
  rmSync(directory, { recursive: true });
}
