// Connects to a home's supervisor, the process that runs the five services, and starts it if necessary.
import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { BUILD } from "../../proto/sys/build.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { logPath, socketPath } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { checkSocketDirectory, type Environment, prepareHome } from "../supervisor/home.ts";
import { EXIT_NO_SQLITE, type Request, type Status } from "../supervisor/protocol.ts";

const START_TIMEOUT_MS = 60_000;
const ANSWER_TIMEOUT_MS = 15_000;
const POLL_MS = 10;

/** A connection to the supervisor. */
export class SupervisorLink {
  /** The last status that the supervisor sent. */
  status: Status | undefined;
  open = true;
  readonly #socket: Socket;
  readonly #events = new EventEmitter();

  /** Returns undefined if no supervisor runs. It does not start one. */
  static async dial(home: string): Promise<SupervisorLink | undefined> {
    checkSocketDirectory(home);
    const link = new SupervisorLink(connect(socketPath(home, "supervisor")));
    await link.waitForStatus();
    return link.open ? link : undefined;
  }

  private constructor(socket: Socket) {
    this.#socket = socket;
    socket.on("close", () => {
      this.open = false;
      this.#events.emit("change");
    });
    createInterface({ input: socket })
      .on("error", () => socket.destroy())
      .on("line", (line) => {
        this.status = JSON.parse(line);
        this.#events.emit("change");
      });
  }

  /** The supervisor's own state. */
  get state(): string | undefined {
    return this.open ? this.status?.processes[0]?.state : "stopped";
  }

  send(request: Request): void {
    this.#socket.write(`${request}\n`);
  }

  /** Waits for the next status, or the end of the connection. */
  async waitForStatus(): Promise<void> {
    if (!this.open) return;
    await once(this.#events, "change", { signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) }).catch(() => {
      throw new Error("The supervisor does not answer. To see why: qi services logs");
    });
  }

  async closed(): Promise<void> {
    while (this.open) await this.waitForStatus();
  }

  close(): void {
    this.#socket.destroy();
  }
}

/** Returns once all five services of this build are up. They stay up while the link is open. */
export async function ensureServices(home: string, environment: Environment): Promise<SupervisorLink> {
  prepareHome(home);
  let supervisor: ChildProcess | undefined;
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (Date.now() < deadline) {
    const link = await SupervisorLink.dial(home);
    if (link && (await joinSupervisor(link))) return link;
    if (supervisor?.exitCode === EXIT_NO_SQLITE) throw new Error(describeMissingSqlite());
    if (supervisor?.exitCode)
      throw new Error("The supervisor could not start. To see why: qi services logs supervisor");
    // A supervisor exits with 0 when another one holds the lock. If that one was shutting down, a new start is needed.
    const needsNewSupervisor = !supervisor || supervisor.exitCode === 0 || supervisor.signalCode;
    if (!link && needsNewSupervisor) supervisor = startSupervisor(home, environment);
    await sleep(POLL_MS);
  }
  throw new Error("The services did not start in time. To see why: qi services logs");
}

/**
 * The binary can be missing because npm 12 skips install scripts by default, or because it was built for another
 * version of Node.
 */
function describeMissingSqlite(): string {
  const root = quote(fileURLToPath(new URL("..", import.meta.url)));
  return `better-sqlite3 is not built for Node ${process.versions.node}. To build it: npm rebuild --prefix ${root} better-sqlite3`;
}

/**
 * Registers this client with the supervisor, or asks one from another build to exit. Returns false if the supervisor
 * has shut down, and a new one should be started.
 */
async function joinSupervisor(link: SupervisorLink): Promise<boolean> {
  const isOtherBuild = link.status?.build !== BUILD;
  link.send(isOtherBuild ? "retire" : "use");
  do await link.waitForStatus();
  while (link.state === "starting");
  if (link.state === "running" && !isOtherBuild) return true;
  if (link.state === "running") {
    link.close();
    throw new Refusal(
      `The services are from another build of Qi (${link.status?.build}; this is ${BUILD}), and are in use. ` +
        "Wait for that work to end, or cancel it with: qi services restart",
    );
  }
  await link.closed();
  if (link.status?.failure) throw new Error(link.status.failure);
  return false;
}

function startSupervisor(home: string, { QI_IDLE_MS }: Environment): ChildProcess {
  const log = openSync(logPath(home, "supervisor"), "a", 0o600);
  const script = fileURLToPath(new URL("./supervisor.cjs", import.meta.url));
  const env = { QI_HOME: home, QI_IDLE_MS };
  const child = spawn(process.execPath, [script], { cwd: "/", env, detached: true, stdio: ["ignore", "ignore", log] });
  closeSync(log);
  child.unref();
  return child;
}
