// A real Temporal server on loopback, and workers with homes of their own.
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { which } from "./engine.ts";
import { type Home, lines, until } from "./home.ts";
import { freePort } from "./processes.ts";

export const hasTemporal = Boolean(which("temporal"));

export class Temporal {
  port = 0;
  readonly #directory: string;
  #process: ChildProcess | undefined;

  constructor(directory: string) {
    this.#directory = directory;
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  /** Started again after a `kill`, the server has the same port and data. */
  async start() {
    this.port ||= await freePort();
    const flags = ["--headless", "--ip=127.0.0.1", `--port=${this.port}`, "--namespace=team", "--log-level=never"];
    const database = join(this.#directory, "temporal.db");
    const command = ["temporal", "server", "start-dev", ...flags, `--db-filename=${database}`];
    this.#process = spawn("setpriv", ["--pdeathsig=KILL", ...command], { stdio: "ignore" });
    await until(() => this.cli("operator", "namespace", "describe", "--namespace=team").status === 0);
    return this;
  }

  async kill() {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  cli(...args: string[]) {
    return spawnSync("temporal", [...args, `--address=${this.address}`], { encoding: "utf8", maxBuffer: 2 ** 28 });
  }
}

/** The worker makes its clones in its home's root. */
export function startWorker(home: Home, flags: string[], env = {}) {
  const started = home.start(["fleet", "worker", "--json", ...flags], { env: { TMPDIR: home.root, ...env } });
  const said = (type: string) => lines(started.output.stdout).filter((line) => line.type === type);
  const ready = () =>
    until(() => {
      if (started.child.exitCode !== null) throw new Error(started.output.stderr);
      return said("ready")[0]?.worker as string;
    });
  return { ...started, home, said, ready };
}
