import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statfsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { formatLogLine } from "../../proto/rpc/log.ts";
import type { SupervisorReport, SupervisorRequest } from "../../proto/rpc/serve.ts";
import { BUILD } from "../../proto/sys/build.ts";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import { logPath, type ServiceName, socketPath } from "../../proto/sys/paths.ts";
import { HangDetector, SERVICE_LIMITS } from "./hang-detector.ts";
import { appendLog } from "./log-file.ts";
import { identifyProcess, type ProcessIdentity, sampleProcess } from "./process-sample.ts";
import type { ProcessStatus } from "./protocol.ts";
import { restoreSocketDirectory } from "./socket-upkeep.ts";

/** A service is in a crash loop if it exits this soon after starting, `MAX_QUICK_EXITS` times in a row. */
const QUICK_EXIT_MS = 3000;
const MAX_QUICK_EXITS: number = overridable("short lives of a service", 10);
/** A service is also in a crash loop if it exits before it is ready, this many times in a row. */
const MAX_FAILED_STARTS: number = overridable("failed starts of a service", 3);
const EXIT_WAIT_MS = 2000;
/** A service is shown as unresponsive once it has missed this many probes in a row. */
const UNRESPONSIVE_AFTER_PROBES = 2;
/** With less space than this, the disk is taken for the cause of a crash loop. */
const MIN_FREE_BYTES = 1024 * 1024;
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
  /** The service has started from files that an upgrade has replaced. */
  onOtherBuild(): void;
  /** The kernel has drained, which means that it holds every Run between two Steps, ready for an upgrade. */
  onDrained(): void;
}

/** Runs one service as a child process, and replaces it when it dies or hangs. */
export class ServiceProcess {
  readonly status: ProcessStatus;
  /** The service has work in progress, such as a Run or a background task. */
  busy = false;
  /**
   * The service has no work in progress but waits for some, as a watcher does, so it must not be stopped for being
   * idle.
   */
  awake = false;
  identity: ProcessIdentity | undefined;
  readonly #home: string;
  readonly #name: ServiceName;
  readonly #observer: ServiceObserver;
  #child: ChildProcess | undefined;
  #quickExits = 0;
  #failedStarts = 0;
  #isReady = false;
  #hasEverBeenReady = false;
  #isDraining = false;
  /** This exists while a probe is unanswered. */
  #silence: HangDetector | undefined;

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
    this.#name = name;
    this.#observer = observer;
    this.#start();
  }

  /** The service keeps dying on a full disk, and will be started again once there is space. */
  get isWaitingForSpace(): boolean {
    return this.status.state === "stopped";
  }

  /** The supervisor calls this at each probe interval. A probe that is unanswered is always followed up. */
  check(isProbeDue: boolean): void {
    if (this.isWaitingForSpace) {
      if (!isDiskFull(this.#home)) this.#startAgain();
    } else if (this.#silence) {
      this.#handleMissedProbe(this.#silence);
    } else if (isProbeDue) {
      this.#silence = new HangDetector(SERVICE_LIMITS);
      this.#send({ kind: "probe" });
    }
  }

  /** Has the service listen again if its socket was deleted. It shows as starting meanwhile, so that clients wait. */
  restoreSocket(): void {
    if (!this.#isReady || existsSync(socketPath(this.#home, this.#name))) return;
    this.#send({ kind: "listen" });
    this.#setState("starting");
  }

  setDraining(isDraining: boolean): void {
    if (isDraining === this.#isDraining) return;
    this.#isDraining = isDraining;
    if (this.#isReady) this.#send({ kind: isDraining ? "drain" : "resume" });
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
    // If the directory cannot be restored, the service fails to listen and logs why.
    restoreSocketDirectory(this.#home);
    const child = spawn(process.execPath, [script], {
      cwd: "/",
      env: { ...SERVICE_ENVIRONMENT, QI_HOME: this.#home },
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.#child = child;
    this.#silence = undefined;
    this.identity = child.pid ? identifyProcess(child.pid) : undefined;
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

  #send(request: SupervisorRequest): void {
    // A send fails when the service has just died, which the `exit` event deals with.
    this.#child?.send(request, () => {});
  }

  #setState(state: ProcessStatus["state"]): void {
    if (this.status.state === state) return;
    this.status.state = state;
    this.#observer.onChange();
  }

  #handleMissedProbe(silence: HangDetector): void {
    const pid = this.#child?.pid;
    if (!pid) return;
    const reason = silence.recordMissedProbe(sampleProcess(pid));
    const isOverdue = silence.missedProbes >= UNRESPONSIVE_AFTER_PROBES;
    if (isOverdue && this.#isReady) this.#setState("unresponsive");
    if (!reason || this.#child?.killed) return;
    const fields = { pid, reason, missedProbes: silence.missedProbes };
    appendLog(logPath(this.#home, this.#name), formatLogLine("error", "hung, so it is replaced", fields));
    this.#child?.kill("SIGKILL");
  }

  #handleReport(report: SupervisorReport): void {
    switch (report.kind) {
      case "alive":
        this.#silence = undefined;
        if (this.status.state === "unresponsive") this.#setState("running");
        // An answer is no change, and must not put off the idle shutdown.
        return;
      case "ready":
        this.#isReady = true;
        this.#hasEverBeenReady = true;
        if (this.status.state === "starting") this.status.state = "running";
        if (this.#isDraining) this.#send({ kind: "drain" });
        if (report.build !== BUILD) this.#observer.onOtherBuild();
        break;
      case "drained":
        if (this.#isDraining) this.#observer.onDrained();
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
    this.#failedStarts = this.#isReady ? 0 : this.#failedStarts + 1;
    this.#isReady = false;
    const uptimeMs = Date.now() - (status.startedAtMs ?? 0);
    this.#quickExits = uptimeMs < QUICK_EXIT_MS ? this.#quickExits + 1 : 0;
    if (this.#failedStarts >= MAX_FAILED_STARTS || this.#quickExits >= MAX_QUICK_EXITS) this.#handleCrashLoop();
    else this.#startAgain();
  }

  #startAgain(): void {
    this.status.restarts += 1;
    this.#start();
    this.#observer.onChange();
  }

  #handleCrashLoop(): void {
    const name = this.#name;
    const times = Math.max(this.#failedStarts, this.#quickExits);
    if (!isDiskFull(this.#home)) {
      this.#observer.onFailure(
        `The ${name} died ${times} times in a row, so the services were stopped. To see why: qi services logs ${name}`,
      );
    } else if (this.#hasEverBeenReady) {
      this.#failedStarts = 0;
      this.#quickExits = 0;
      this.status.pid = null;
      this.status.startedAtMs = null;
      this.#setState("stopped");
    } else {
      this.#observer.onFailure(`The ${name} cannot start, because the disk of ${this.#home} is full. Free some space.`);
    }
  }
}

function isDiskFull(home: string): boolean {
  try {
    const { bavail, bsize } = statfsSync(home);
    return bavail * bsize < MIN_FREE_BYTES;
  } catch (error) {
    rethrowIfBug(error);
    return false;
  }
}
