import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { formatLogLine } from "../../proto/rpc/log.ts";
import type { SupervisorReport } from "../../proto/rpc/serve.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import { logPath, type ServiceName, socketPath } from "../../proto/sys/paths.ts";
import { appendLog } from "./log-file.ts";
import type { ProcessStatus } from "./protocol.ts";

/** A service is in a crash loop if it exits this soon after starting, `MAX_QUICK_EXITS` times in a row. */
const QUICK_EXIT_MS = 3000;
const MAX_QUICK_EXITS: number = overridable("short lives of a service", 10);
/** A service is also in a crash loop if it exits before it is ready, this many times in a row. */
const MAX_FAILED_STARTS: number = overridable("failed starts of a service", 3);
const EXIT_WAIT_MS = 2000;
/** A service inherits no variables from the terminal that started it, because each Run brings its own environment. */
const SERVICE_ENVIRONMENT = {
  PATH: "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin",
  // Otherwise glibc gives each of V8's threads its own malloc arena, and each arena retains freed memory.
  MALLOC_ARENA_MAX: "1",
};

export interface ServiceObserver {
  onChange(): void;
  /** The service cannot be started, or is in a crash loop. */
  onFailure(reason: string): void;
}

/** Runs one service as a child process, and restarts it when it dies. */
export class ServiceProcess {
  readonly status: ProcessStatus;
  /** The service has work in progress, such as a Run or a background task. */
  busy = false;
  /**
   * The service has no work in progress but waits for some, as a watcher does, so it must not be stopped for being
   * idle.
   */
  awake = false;
  readonly #home: string;
  readonly #observer: ServiceObserver;
  #child: ChildProcess | undefined;
  #quickExits = 0;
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
    child.on("message", (report: SupervisorReport) => this.#handleReport(report));
    child.on("error", (error) => this.#observer.onFailure(`The ${status.name} could not be started: ${error.message}`));
    child.on("exit", (code, signal) => {
      this.#child = undefined;
      if (status.state === "stopping") return;
      appendLog(logFile, formatLogLine("error", "exited", { pid: child.pid, code, signal }));
      this.#restart();
    });
  }

  #handleReport(report: SupervisorReport): void {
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
    const uptimeMs = Date.now() - (status.startedAtMs ?? 0);
    this.#quickExits = uptimeMs < QUICK_EXIT_MS ? this.#quickExits + 1 : 0;
    if (this.#failedStarts >= MAX_FAILED_STARTS || this.#quickExits >= MAX_QUICK_EXITS) {
      const times = Math.max(this.#failedStarts, this.#quickExits);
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
