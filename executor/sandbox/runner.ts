// The resident shell that runs a sandbox's commands one after another. Starting a sandbox costs
// several times what a small command does, and a Session's commands should share a loopback.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { socketDirectory } from "../../proto/runtime/paths.ts";
import { quote } from "../../proto/runtime/shell.ts";
import { KILL_CONFIRM_MS, STOP_GRACE_MS } from "../limits.ts";
import type { Blueprint, Enclose, Enclosure } from "./port.ts";

export interface Command {
  line: string;
  timeoutMs: number;
  signal?: AbortSignal;
  onOutput(chunk: Buffer): void;
}

export type Ending = { survivors: string[] } & (
  | { how: "exited"; exitCode: number }
  | { how: "timedOut" | "cancelled" | "sandboxLost" | "unconfirmed" }
);

// As the first process of its own namespace, the shell can see and kill all that a command left.
// Those get a moment first, in which one that is only flushing its output ends by itself.
const PRELUDE = `
trap : HUP INT TERM
qi_scan() {
  qi_left=
  [ $$ = 1 ] && for qi_process in /proc/[0-9]*; do
    [ $qi_process != /proc/1 ] && read -r qi_stat <$qi_process/stat || continue
    case $qi_stat in *") Z "*) continue ;; esac
    qi_stat=\${qi_stat#*\\(}
    qi_left="$qi_left/\${qi_stat%\\)*}"
  done 2>/dev/null
  [ -n "$qi_left" ]
}
qi_end() {
  qi_scan && sleep 0.1 && qi_scan
  qi_survivors=$qi_left
  while qi_scan; do kill -KILL -1; done
  printf '\\036%s%s%.500s\\n' "$1" "$2" "$qi_survivors"
}
`;
/** Keeps every tool from waiting for a person. */
const UNATTENDED = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  EDITOR: "true",
  VISUAL: "true",
  GIT_TERMINAL_PROMPT: "0",
  TERM: "dumb",
};
const MAX_DIAGNOSTIC_CHARS = 2000;

export class Runner {
  /** The start of what the enclosure said on stderr, which explains a failed start. */
  diagnostics = "";
  alive = true;
  readonly #enclosure: Enclosure;
  readonly #exports: string;
  readonly #output: Socket;
  readonly #gone: Promise<void>;

  constructor(enclose: Enclose, blueprint: Blueprint) {
    const { reader, writer } = realPipe(socketDirectory(blueprint.home));
    this.#output = new Socket({ fd: reader, readable: true, writable: false });
    try {
      this.#enclosure = enclose(blueprint, writer);
    } catch (error) {
      this.#output.destroy();
      throw error;
    } finally {
      closeSync(writer);
    }
    const { shell, environment } = this.#enclosure;
    this.#exports = Object.entries({ ...blueprint.environment, ...UNATTENDED, ...environment })
      .filter(([name]) => /^[A-Za-z_]\w*$/.test(name))
      .map(([name, value]) => `${name}=${quote(value)}`)
      .join(" ");
    const note = (text: unknown): void => {
      this.diagnostics = `${this.diagnostics}${text}`.slice(0, MAX_DIAGNOSTIC_CHARS);
    };
    this.#gone = new Promise<void>((resolve) => shell.on("error", note).on("close", () => resolve())).then(() => {
      this.alive = false;
    });
    shell.stderr?.on("data", note);
    shell.stdin?.on("error", () => {}).write(PRELUDE);
  }

  async run({ line, timeoutMs, signal, onOutput }: Command): Promise<Ending> {
    if (signal?.aborted) return { how: "cancelled", survivors: [] };
    const nonce = randomBytes(12).toString("hex");
    const finished = Promise.race([readUntilMark(this.#output, nonce, onOutput), this.#gone]).then((report) => ({
      report,
    }));
    this.#enclosure.shell.stdin?.write(
      `(command export ${this.#exports} 2>/dev/null; cd ${quote(this.#enclosure.directory)} || exit; set -- ${quote(line)}\n` +
        `command -v bash >/dev/null && exec bash -c -- "$1"; exec sh -c -- "$1") </dev/null 2>&1; qi_end ${nonce} $?\n`,
    );
    const early = await within(timeoutMs, finished, signal);
    if (early?.report !== undefined) {
      const [status, ...names] = early.report.split("/");
      return { how: "exited", exitCode: Number(status), survivors: [...names, ...(await this.#enclosure.sweep())] };
    }
    const how = early ? "sandboxLost" : signal?.aborted ? "cancelled" : "timedOut";
    await this.#enclosure.interrupt();
    const late = await within(STOP_GRACE_MS, finished);
    if (late?.report !== undefined) await this.#enclosure.sweep();
    else if (!(await this.close())) return { how: "unconfirmed", survivors: [] };
    return { how, survivors: [] };
  }

  /** Whether everything inside is known to have stopped. */
  async close(): Promise<boolean> {
    this.alive = false;
    await this.#enclosure.destroy();
    const confirmed = await within(
      KILL_CONFIRM_MS,
      this.#gone.then(() => true),
    );
    this.#output.destroy();
    return confirmed ?? false;
  }
}

/** Node's own pipes are sockets, on which `echo >/dev/stderr` fails. */
function realPipe(directory: string): { reader: number; writer: number } {
  const path = join(directory, `${randomBytes(8).toString("hex")}.pipe`);
  execFileSync("mkfifo", [path]);
  try {
    return {
      reader: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writer: openSync(path, constants.O_WRONLY),
    };
  } finally {
    rmSync(path);
  }
}

/** Passes output on up to the shell's mark, and gives the rest of the mark's line. */
function readUntilMark(output: Socket, nonce: string, onOutput: (chunk: Buffer) => void): Promise<string> {
  const mark = Buffer.from(`\x1e${nonce}`);
  let held: Buffer = Buffer.of();
  return new Promise((resolve) => {
    output.on("data", function onData(chunk: Buffer): void {
      const data = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      const found = data.indexOf(mark);
      // The mark may be split between two chunks.
      const start = found >= 0 ? found : data.indexOf(0x1e, Math.max(0, data.length - mark.length));
      held = data.subarray(start < 0 ? data.length : start);
      if (start !== 0) onOutput(data.subarray(0, data.length - held.length));
      const end = found >= 0 ? held.indexOf("\n") : -1;
      if (end < 0) return;
      output.off("data", onData);
      resolve(held.toString("utf8", mark.length, end));
    });
  });
}

/** The promise's value, or nothing if the time passes or the signal fires first. */
function within<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve) => {
    const giveUp = (): void => finish(undefined);
    const timer = setTimeout(giveUp, ms);
    function finish(value: T | undefined): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      resolve(value);
    }
    signal?.addEventListener("abort", giveUp);
    promise.then(finish, giveUp);
  });
}
