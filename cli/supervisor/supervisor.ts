import { existsSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { formatLogLine } from "../../proto/rpc/log.ts";
import { BUILD, VERSION } from "../../proto/sys/build.ts";
import { logPath, SERVICES, socketPath } from "../../proto/sys/paths.ts";
import { PROBE_INTERVAL_MS } from "./hang-detector.ts";
import { ensureSocketDirectory } from "./home.ts";
import { appendLog } from "./log-file.ts";
import { identifyProcess, killIdentified, type ProcessIdentity } from "./process-sample.ts";
import type { ProcessStatus, Status, Successor } from "./protocol.ts";
import { readRecord, removeRecord, writeRecord } from "./record.ts";
import { type ServiceObserver, ServiceProcess } from "./service-process.ts";
import { removeSocketDirectory, restoreSocketDirectory, touchOldSockets } from "./socket-upkeep.ts";
import { locateSupervisor, spawnSupervisor } from "./spawn.ts";
import { refreshStartScript } from "./start-script.ts";

/** While nothing depends on the services, only one check in this many wakes them with a probe. */
const CHECKS_PER_IDLE_PROBE = 15;
const SUCCEED = "succeed ";

/** Starts the five services, replaces any that dies or hangs, and stops them all after `idleMs` of not being needed. */
export class Supervisor {
  readonly #home: string;
  readonly #idleMs: number;
  readonly #ownStatus: ProcessStatus;
  readonly #services: ServiceProcess[];
  readonly #clients = new Set<Socket>();
  /** The clients that have sent `use`, which keeps the services up. Other clients only read the status. */
  readonly #keepAliveClients = new Set<Socket>();
  readonly #identity: ProcessIdentity | undefined = identifyProcess(process.pid);
  readonly #probeTimer: NodeJS.Timeout;
  #checks = 0;
  #server: Server | undefined;
  /** The services' pids as they were last written to the record. */
  #recordedPids: string | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #failure: string | undefined;
  /** The build that is to take over. */
  #successor: Successor | undefined;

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
    // A service exits with its supervisor, unless it is hung. It would then hold the lock that its replacement needs.
    for (const orphan of readRecord(home)?.services ?? []) killIdentified(orphan);
    removeRecord(home);
    // This process holds the lock, so any existing sockets are stale. It starts with an empty directory.
    removeSocketDirectory(home);
    ensureSocketDirectory(home);
    const observer: ServiceObserver = {
      onChange: (): void => this.#handleChange(),
      onFailure: (reason): void => void this.stop(reason),
      onOtherBuild: (): void => {
        this.#successor ??= locateSupervisor();
      },
      onDrained: (): void => void this.#stop(this.#successor),
    };
    this.#services = SERVICES.map((name) => new ServiceProcess(home, name, observer));
    this.#listen();
    this.#updateRecord();
    this.#probeTimer = setInterval(() => this.#checkHealth(), PROBE_INTERVAL_MS);
    refreshStartScript(home);
    this.#log("info", "started");
  }

  stop(failure?: string): Promise<void> {
    return this.#stop(undefined, failure);
  }

  async #stop(successor: Successor | undefined, failure?: string): Promise<void> {
    if (this.#ownStatus.state === "stopping") return;
    this.#ownStatus.state = "stopping";
    this.#successor = successor;
    this.#failure = failure;
    clearInterval(this.#probeTimer);
    this.#log(failure ? "error" : "info", failure ?? (successor ? "handing over" : "stopping"));
    this.#handleChange();
    await Promise.all(this.#services.map((service) => service.stop()));
    removeSocketDirectory(this.#home);
    removeRecord(this.#home);
    if (successor) {
      // The Runs must go on even if that build has been removed since it asked.
      const isThere = existsSync(successor.node) && existsSync(successor.script);
      spawnSupervisor(this.#home, `${this.#idleMs}`, isThere ? successor : locateSupervisor());
    }
    process.exit(failure ? 1 : 0);
  }

  /**
   * The handover to another build waits for this build's clients, which hold their Runs' API keys, and for background
   * tasks, which would die with the executor.
   */
  get #handover(): Status["handover"] {
    if (!this.#successor) return undefined;
    const hasTasks = this.#services.some(({ status, busy }) => status.name === "executor" && busy);
    return this.#keepAliveClients.size > 0 || hasTasks ? "blocked" : "draining";
  }

  /** True while a Run or a background task is in progress. */
  get #hasWorkInProgress(): boolean {
    return this.#services.some(({ busy }) => busy);
  }

  /** True while a watcher waits for its trigger. That prevents the idle shutdown, but not an upgrade to a new build. */
  get #hasWatchers(): boolean {
    return this.#services.some(({ awake }) => awake);
  }

  #listen(): void {
    // Closing a server keeps its connections. It deletes the socket's path, so it comes before the new one listens.
    this.#server?.close();
    this.#server = createServer((client) => this.#acceptClient(client));
    // After a failure the socket is still missing, so the next check tries again.
    this.#server.on("error", (error) => this.#log("error", error.message));
    this.#server.listen(socketPath(this.#home, "supervisor"));
  }

  #checkHealth(): void {
    this.#restoreSockets();
    this.#checks += 1;
    const isDependedOn = this.#hasWorkInProgress || this.#clients.size > 0;
    const isProbeDue = isDependedOn || this.#checks % CHECKS_PER_IDLE_PROBE === 0;
    for (const service of this.#services) service.check(isProbeDue);
    this.#updateRecord();
  }

  #restoreSockets(): void {
    if (!restoreSocketDirectory(this.#home)) return;
    for (const service of this.#services) service.restoreSocket();
    if (!existsSync(socketPath(this.#home, "supervisor"))) {
      this.#log("info", "listening again, because the socket was deleted");
      this.#listen();
    }
    touchOldSockets(this.#home);
  }

  #updateRecord(): void {
    const services = this.#services.flatMap(({ identity }) => identity ?? []);
    const pids = services.map(({ pid }) => pid).join();
    if (!this.#identity || pids === this.#recordedPids) return;
    if (writeRecord(this.#home, this.#identity, services)) this.#recordedPids = pids;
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
    if (request === "status") {
      this.#sendStatus(client);
      return;
    }
    if (request === "use") this.#keepAliveClients.add(client);
    if (request.startsWith(SUCCEED)) this.#acceptSuccessor(JSON.parse(request.slice(SUCCEED.length)));
    const isInUse = this.#hasWorkInProgress || this.#keepAliveClients.size > 0;
    // A client of another build sends `retire`, so that it can start its own services.
    if (request === "stop" || (request === "retire" && !isInUse)) void this.stop();
    this.#handleChange();
  }

  /** Ignores a successor that is an earlier version of Qi, since it could not read the logs of the live Runs. */
  #acceptSuccessor(successor: Successor): void {
    const isEarlier = successor.version.localeCompare(VERSION, "en", { numeric: true }) < 0;
    if (!isEarlier && this.#ownStatus.state !== "stopping") this.#successor = successor;
  }

  #handleChange(): void {
    if (this.#ownStatus.state === "starting" && this.#services.every(({ status }) => status.state === "running")) {
      this.#ownStatus.state = "running";
    }
    this.#updateRecord();
    const kernel = this.#services.find(({ status }) => status.name === "kernel");
    if (this.#ownStatus.state !== "stopping") kernel?.setDraining(this.#handover === "draining");
    clearTimeout(this.#idleTimer);
    // A service that is down cannot say whether it has Runs to recover.
    const mayHaveWork = this.#services.some(({ isWaitingForSpace }) => isWaitingForSpace);
    const isNeeded = this.#hasWorkInProgress || this.#keepAliveClients.size > 0 || this.#hasWatchers || mayHaveWork;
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
      handover: this.#handover,
      memoryBytes: process.memoryUsage.rss(),
      failure: this.#failure,
    };
    if (client.writable) client.write(`${JSON.stringify(status)}\n`);
  }

  #log(level: "info" | "error", message: string): void {
    appendLog(logPath(this.#home, "supervisor"), formatLogLine(level, message, { pid: process.pid, build: BUILD }));
  }
}
