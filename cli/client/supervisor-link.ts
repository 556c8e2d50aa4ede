// Connects to a home's supervisor, the process that runs the five services, and starts it if necessary.
import type { ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { BUILD } from "../../proto/sys/build.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { socketPath } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { HangDetector, PROBE_INTERVAL_MS, SUPERVISOR_LIMITS } from "../supervisor/hang-detector.ts";
import { checkSocketDirectory, type Environment, prepareHome } from "../supervisor/home.ts";
import { refuseNetworkHome } from "../supervisor/network-home.ts";
import { EXIT_NO_SQLITE, type ProcessStatus, type Request, type Status } from "../supervisor/protocol.ts";
import { locateSupervisor, spawnSupervisor } from "../supervisor/spawn.ts";
import { findLocalSupervisor, HungSupervisor, refuseIfElsewhere } from "./unreachable-supervisor.ts";

const POLL_MS = 10;
const REDIAL_MS = 50;
/** This makes a minute or more. Polls are counted, so that time in which the machine slept is not. */
const MAX_START_POLLS = 6000;
/** A client waits this long for its own build to replace the services. That is optional if any build will do for it. */
const HANDOVER_WAIT_MS = { ifOptional: 1000, ifNeeded: 30_000 };

/** A connection to the supervisor. */
export class SupervisorLink {
  /** The last status that the supervisor sent. */
  status: Status | undefined;
  open = true;
  readonly #home: string;
  readonly #socket: Socket;
  /** Each of a client's streams may wait here at once, so their number has no limit. */
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The supervisor answers a new connection, and every request, with a status. */
  #isAnswerDue = true;

  /**
   * Returns undefined if no supervisor runs. It does not start one. It throws if one runs and cannot be reached,
   * because it is hung or has another /tmp.
   */
  static async dial(home: string): Promise<SupervisorLink | undefined> {
    const silence = new HangDetector(SUPERVISOR_LIMITS);
    let waitedMs = 0;
    while (true) {
      checkSocketDirectory(home);
      const link = new SupervisorLink(home);
      await link.waitForStatus();
      if (link.open) return link;
      await refuseIfElsewhere(home);
      if (!findLocalSupervisor(home)) return undefined;
      // The supervisor is either about to exit, or has lost its socket and will listen again at its next probe.
      await sleep(REDIAL_MS);
      waitedMs += REDIAL_MS;
      if (waitedMs < PROBE_INTERVAL_MS) continue;
      waitedMs = 0;
      const reason = silence.recordMissedProbe(findLocalSupervisor(home));
      if (reason) throw new HungSupervisor(reason);
    }
  }

  private constructor(home: string) {
    const socket = connect(socketPath(home, "supervisor"));
    this.#home = home;
    this.#socket = socket;
    socket.on("close", () => {
      this.open = false;
      this.#events.emit("change");
    });
    createInterface({ input: socket })
      .on("error", () => socket.destroy())
      .on("line", (line) => {
        this.status = JSON.parse(line);
        this.#isAnswerDue = false;
        this.#events.emit("change");
      });
  }

  /** The supervisor's own state. */
  get state(): string | undefined {
    return this.open ? this.status?.processes[0]?.state : "stopped";
  }

  /** True while the supervisor, or any of its services, is not yet listening. */
  get isStarting(): boolean {
    return this.open && (this.status?.processes ?? []).some(({ state }) => state === "starting");
  }

  send(request: Request): void {
    this.#isAnswerDue = true;
    this.#socket.write(`${request}\n`);
  }

  /** Waits for the next status, or the end of the connection. It probes the supervisor, and throws if that is hung. */
  async waitForStatus(): Promise<void> {
    if (!this.open) return;
    const silence = new HangDetector(SUPERVISOR_LIMITS);
    const hung = new AbortController();
    const probe = (): void => {
      const reason = this.#isAnswerDue && silence.recordMissedProbe(findLocalSupervisor(this.#home));
      if (reason) hung.abort(new HungSupervisor(reason));
      else if (!this.#isAnswerDue) this.send("status");
    };
    const probeTimer = setInterval(probe, PROBE_INTERVAL_MS);
    try {
      await once(this.#events, "change", { signal: hung.signal });
    } catch {
      this.close();
      throw hung.signal.reason;
    } finally {
      clearInterval(probeTimer);
    }
  }

  /** Waits until one process's status meets the condition, or the connection ends. */
  async waitForProcess(name: string, isMet: (status: ProcessStatus) => boolean): Promise<void> {
    const matches = (status: ProcessStatus): boolean => status.name === name && isMet(status);
    while (this.open && !this.status?.processes.some(matches)) await this.waitForStatus();
  }

  async closed(): Promise<void> {
    while (this.open) await this.waitForStatus();
  }

  close(): void {
    this.#socket.destroy();
  }
}

/**
 * Returns once all five services of this build are up. They stay up while the link is open. With `takesAnyBuild`, those
 * of another build will do while they are in use.
 */
export async function ensureServices(
  home: string,
  environment: Environment,
  takesAnyBuild = false,
): Promise<SupervisorLink> {
  prepareHome(home);
  refuseNetworkHome(home);
  let supervisor: ChildProcess | undefined;
  for (let poll = 0; poll < MAX_START_POLLS; poll += 1) {
    const link = await SupervisorLink.dial(home);
    if (link && (await joinSupervisor(link, takesAnyBuild))) return link;
    if (supervisor?.exitCode === EXIT_NO_SQLITE) throw new Error(describeMissingSqlite());
    if (supervisor?.exitCode)
      throw new Error("The supervisor could not start. To see why: qi services logs supervisor");
    // A supervisor exits with 0 when another one holds the lock. If that one was shutting down, a new start is needed.
    const needsNewSupervisor = !supervisor || supervisor.exitCode === 0 || supervisor.signalCode;
    if (!link && needsNewSupervisor) supervisor = spawnSupervisor(home, environment.QI_IDLE_MS, locateSupervisor());
    await sleep(POLL_MS);
  }
  throw new Error("The services did not start in time. To see why: qi services logs");
}

/**
 * The binary can be missing because npm 12 skips install scripts by default, or because it was built for another
 * version of Node.
 */
function describeMissingSqlite(): string {
  const problem = `better-sqlite3 is not built for Node ${process.versions.node}.`;
  // A copy that Qi's own installer made has no sources to build from.
  const isFromInstaller = existsSync(new URL("../../../../libexec/uninstall", import.meta.url));
  if (isFromInstaller) return `${problem} Install Qi again, from a clone on this machine: npm run install:user`;
  const root = quote(fileURLToPath(new URL("..", import.meta.url)));
  return `${problem} To build it: npm rebuild --prefix ${root} better-sqlite3`;
}

/**
 * Registers this client with the supervisor, or asks one from another build to make way. Returns false if the
 * supervisor has shut down, and a new one should be started.
 */
async function joinSupervisor(link: SupervisorLink, takesAnyBuild: boolean): Promise<boolean> {
  const isOtherBuild = link.status?.build !== BUILD;
  link.send(isOtherBuild ? "retire" : "use");
  do await link.waitForStatus();
  while (link.isStarting);
  if (link.state === "running" && isOtherBuild) await askForHandover(link, takesAnyBuild);
  if (link.state === "running" && (!isOtherBuild || takesAnyBuild)) return true;
  if (link.state === "running") {
    link.close();
    throw new Refusal(describeOtherBuild(link.status));
  }
  await link.closed();
  if (link.status?.failure) throw new Error(link.status.failure);
  return false;
}

/** Waits a while for the handover. The supervisor goes through with it even after this client has gone. */
async function askForHandover(link: SupervisorLink, takesAnyBuild: boolean): Promise<void> {
  link.send(`succeed ${JSON.stringify(locateSupervisor())}`);
  await link.waitForStatus();
  const limitMs = takesAnyBuild ? HANDOVER_WAIT_MS.ifOptional : HANDOVER_WAIT_MS.ifNeeded;
  for (let waitedMs = 0; waitedMs < limitMs; waitedMs += REDIAL_MS) {
    if (link.state !== "running" || link.status?.handover !== "draining") return;
    await sleep(REDIAL_MS);
  }
}

function describeOtherBuild(status: Status | undefined): string {
  const when = {
    draining: "This one takes over, with their Runs, once the commands that are running have ended.",
    blocked: "This one takes over, with their Runs, once that build's clients and background tasks have ended.",
    none: "This one takes over once their work has ended.",
  }[status?.handover ?? "none"];
  return (
    `The services are from another build of Qi (${status?.build}; this is ${BUILD}), and are in use. ${when} ` +
    "Until then you can use qi sessions list, qi attach and qi cancel. To cancel all of it: qi services restart"
  );
}
