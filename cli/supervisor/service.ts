import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { logLine } from "../../proto/rpc/log.ts";
import type { SupervisorReport } from "../../proto/rpc/serve.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import { logPath, type ServiceName, socketPath } from "../../proto/sys/paths.ts";
import { appendLog } from "./logfile.ts";
import type { ProcessStatus } from "./protocol.ts";

/** A service that dies this young, this many times in a row, is in a crash loop. */
const SHORT_LIFE_MS = 3000;
const MAX_SHORT_LIVES: number = overridable("short lives of a service", 10);
/** The same for one that dies before it is ready. */
const MAX_FAILED_STARTS: number = overridable("failed starts of a service", 3);
const EXIT_WAIT_MS = 2000;
/** glibc would keep the freed memory of each of V8's threads apart. */
const ONE_ARENA = { MALLOC_ARENA_MAX: "1" };

export interface Observer {
  changed(): void;
  gaveUp(why: string): void;
}

/** One of the five, kept alive. */
export class Service {
  readonly status: ProcessStatus;
  busy = false;
  awake = false;
  readonly #home: string;
  readonly #observer: Observer;
  #child: ChildProcess | undefined;
  #shortLives = 0;
  #failedStarts = 0;

  constructor(home: string, name: ServiceName, observer: Observer) {
    this.status = {
      name,
      pid: null,
      state: "starting",
      address: `unix://${socketPath(home, name)}`,
      startedAtMs: null,
      restarts: 0,
    };
    this.#home = home;
    this.#observer = observer;
    this.#start();
  }

  async stop(): Promise<void> {
    const child = this.#child;
    this.status.state = "stopping";
    if (!child) return;
    const impatience = setTimeout(() => child.kill("SIGKILL"), EXIT_WAIT_MS);
    if (child.connected) child.disconnect();
    await once(child, "exit");
    clearTimeout(impatience);
  }

  #start(): void {
    const { status } = this;
    const log = logPath(this.#home, status.name);
    // Nothing of the terminal that happened to come first: each Run brings its own environment.
    const env = { ...ONE_ARENA, QI_HOME: this.#home, PATH: "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin" };
    const script = fileURLToPath(new URL(`./${status.name}.cjs`, import.meta.url));
    const child = spawn(process.execPath, [script], {
      cwd: "/",
      env,
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.#child = child;
    Object.assign(status, { pid: child.pid ?? null, state: "starting", startedAtMs: Date.now() });
    child.stderr?.on("data", (data: Buffer) => appendLog(log, data));
    child.on("message", (report: SupervisorReport) => {
      if (report.kind === "busy") this.busy = report.busy;
      else if (report.kind === "awake") this.awake = report.awake;
      else if (status.state === "starting") status.state = "running";
      this.#observer.changed();
    });
    child.on("error", (error) => this.#observer.gaveUp(`The ${status.name} could not be started: ${error.message}`));
    child.on("exit", (code, signal) => {
      this.#child = undefined;
      if (status.state === "stopping") return;
      appendLog(log, logLine("error", "exited", { pid: child.pid, code, signal }));
      this.#restart();
    });
  }

  #restart(): void {
    const { status } = this;
    this.busy = false;
    this.#failedStarts = status.state === "starting" ? this.#failedStarts + 1 : 0;
    this.#shortLives = Date.now() - (status.startedAtMs ?? 0) < SHORT_LIFE_MS ? this.#shortLives + 1 : 0;
    if (this.#failedStarts >= MAX_FAILED_STARTS || this.#shortLives >= MAX_SHORT_LIVES) {
      const times = Math.max(this.#failedStarts, this.#shortLives);
      this.#observer.gaveUp(
        `The ${status.name} died ${times} times in a row, so the services were stopped. To see why: qi services logs ${status.name}`,
      );
      return;
    }
    status.restarts += 1;
    this.#start();
    this.#observer.changed();
  }
}
