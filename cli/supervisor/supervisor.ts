import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { logLine } from "../../proto/rpc/log.ts";
import { BUILD } from "../../proto/sys/build.ts";
import { logPath, SERVICES, socketPath } from "../../proto/sys/paths.ts";
import { claimSocketDirectory } from "./home.ts";
import { appendLog } from "./logfile.ts";
import type { ProcessStatus, Status } from "./protocol.ts";
import { Service } from "./service.ts";

/** Starts the five, restarts one that dies, and ends them all when nobody has used them for a while. */
export class Supervisor {
  readonly #home: string;
  readonly #idleMs: number;
  readonly #self: ProcessStatus;
  readonly #services: Service[];
  readonly #clients = new Set<Socket>();
  readonly #users = new Set<Socket>();
  #idle: NodeJS.Timeout | undefined;
  #failure: string | undefined;

  /** The caller holds the lock, so any socket that is there is stale. */
  constructor(home: string, idleMs: number) {
    const socket = socketPath(home, "supervisor");
    this.#home = home;
    this.#idleMs = idleMs;
    this.#self = {
      name: "supervisor",
      pid: process.pid,
      state: "starting",
      address: `unix://${socket}`,
      startedAtMs: Date.now(),
      restarts: 0,
    };
    rmSync(claimSocketDirectory(home), { recursive: true });
    claimSocketDirectory(home);
    const observer = { changed: (): void => this.#changed(), gaveUp: (why: string): void => void this.stop(why) };
    this.#services = SERVICES.map((name) => new Service(home, name, observer));
    createServer((client) => this.#welcome(client)).listen(socket);
    this.#log("info", "started");
  }

  async stop(failure?: string): Promise<void> {
    if (this.#self.state === "stopping") return;
    this.#self.state = "stopping";
    this.#failure = failure;
    this.#log(failure ? "error" : "info", failure ?? "stopping");
    this.#changed();
    await Promise.all(this.#services.map((service) => service.stop()));
    rmSync(claimSocketDirectory(this.#home), { recursive: true });
    process.exit(failure ? 1 : 0);
  }

  get #busy(): boolean {
    return this.#services.some(({ busy }) => busy);
  }

  get #awake(): boolean {
    return this.#services.some(({ awake }) => awake);
  }

  #welcome(client: Socket): void {
    this.#clients.add(client);
    client.on("close", () => {
      this.#clients.delete(client);
      if (this.#users.delete(client)) this.#changed();
    });
    createInterface({ input: client })
      .on("error", () => client.destroy())
      .on("line", (request) => {
        if (request === "use") this.#users.add(client);
        if (request === "stop" || (request === "retire" && !this.#busy && this.#users.size === 0)) void this.stop();
        this.#changed();
      });
    this.#tell(client);
  }

  #changed(): void {
    if (this.#self.state === "starting" && this.#services.every(({ status }) => status.state === "running")) {
      this.#self.state = "running";
    }
    clearTimeout(this.#idle);
    const needed = this.#busy || this.#users.size > 0 || this.#awake;
    if (!needed) this.#idle = setTimeout(() => void this.stop(), this.#idleMs);
    for (const client of this.#clients) this.#tell(client);
  }

  #tell(client: Socket): void {
    const processes = [this.#self, ...this.#services.map(({ status }) => status)];
    const status: Status = {
      build: BUILD,
      processes,
      busy: this.#busy,
      awake: this.#awake,
      users: this.#users.size,
      memoryBytes: process.memoryUsage.rss(),
      failure: this.#failure,
    };
    if (client.writable) client.write(`${JSON.stringify(status)}\n`);
  }

  #log(level: "info" | "error", message: string): void {
    appendLog(logPath(this.#home, "supervisor"), logLine(level, message, { pid: process.pid, build: BUILD }));
  }
}
