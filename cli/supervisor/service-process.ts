import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { formatLogLine } from "../../proto/rpc/log.ts";
import type { SupervisorReport } from "../../proto/rpc/serve.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import { logPath, type ServiceName, socketPath } from "../../proto/sys/paths.ts";
import { appendLog } from "./log-file.ts";
import type { ProcessStatus } from "./protocol.ts";

/** A service that dies this young, this many times in a row, is in a crash loop. */
const SHORT_LIFE_MS = 3000;
const MAX_SHORT_LIVES: number = overridable("short lives of a service", 10);
/** So is one that dies before it is ready, this many times in a row. */
const MAX_FAILED_STARTS: number = overridable("failed starts of a service", 3);
const EXIT_WAIT_MS = 2000;
/** A service gets nothing from the terminal that happened to start it, because each Run brings its own environment. */
const SERVICE_ENVIRONMENT = {
  PATH: "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin",
  // Otherwise glibc would keep the freed memory of each of V8's threads apart.
  MALLOC_ARENA_MAX: "1",
};

export interface ServiceObserver {
  onChange(): void;
  /** The service cannot be kept alive. */
  onFailure(reason: string): void;
}

/** Runs one service as a child process, and restarts it when it dies. */
export class ServiceProcess {
  readonly status: ProcessStatus;
  busy = false;
  awake = false;
  readonly #home: string;
  readonly #observer: ServiceObserver;
  #child: ChildProcess | undefined;
  #shortLives = 0;
  #failedStarts = 0;

  constructor(home: string, name: ServiceName, observer: ServiceObserver) {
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
    const killTimer = setTimeout(() => child.kill("SIGKILL"), EXIT_WAIT_MS);
    // A service exits when its pipe to the supervisor closes.
    if (child.connected) child.disconnect();
    await once(child, "exit");
    clearTimeout(killTimer);
  }

  #start(): void {
    const { status } = this;
    const logFile = logPath(this.#home, status.name);
    const script = fileURLToPath(new URL(`./${status.name}.cjs`, import.meta.url));
    const child = spawn(process.execPath, [script], {
      cwd: "/",
      env: { ...SERVICE_ENVIRONMENT, QI_HOME: this.#home },
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.#child = child;
    status.pid = child.pid ?? null;
    status.state = "starting";
    status.startedAtMs = Date.now();
    child.stderr?.on("data", (data: Buffer) => appendLog(logFile, data));
    child.on("message", (report: SupervisorReport) => this.#noteReport(report));
    child.on("error", (error) => this.#observer.onFailure(`The ${status.name} could not be started: ${error.message}`));
    child.on("exit", (code, signal) => {
      this.#child = undefined;
      if (status.state === "stopping") return;
      appendLog(logFile, formatLogLine("error", "exited", { pid: child.pid, code, signal }));
      this.#restart();
    });
  }

  #noteReport(report: SupervisorReport): void {
    switch (report.kind) {
      case "ready":
        if (this.status.state === "starting") this.status.state = "running";
        break;
      case "busy":
        this.busy = report.busy;
        break;
      case "awake":
        this.awake = report.awake;
        break;
    }
    this.#observer.onChange();
  }

  #restart(): void {
    const { status } = this;
    this.busy = false;
    this.#failedStarts = status.state === "starting" ? this.#failedStarts + 1 : 0;
    const lifeMs = Date.now() - (status.startedAtMs ?? 0);
    this.#shortLives = lifeMs < SHORT_LIFE_MS ? this.#shortLives + 1 : 0;
    if (this.#failedStarts >= MAX_FAILED_STARTS || this.#shortLives >= MAX_SHORT_LIVES) {
      const times = Math.max(this.#failedStarts, this.#shortLives);
      this.#observer.onFailure(
        `The ${status.name} died ${times} times in a row, so the services were stopped. To see why: qi services logs ${status.name}`,
      );
      return;
    }
    status.restarts += 1;
    this.#start();
    this.#observer.onChange();
  }
}
