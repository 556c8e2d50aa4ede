// The resident shell that runs a sandbox's commands one after another. Starting a sandbox costs
// several times what a small command does, and a Session's commands should share a loopback.

import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { quote } from "../../proto/sys/shell.ts";
import { logIfBug } from "../base/bugs.ts";
import { KILL_CONFIRM_MS, STOP_GRACE_MS } from "../base/limits.ts";
import type { SandboxShell } from "./backends/backend.ts";

export interface Command {
  line: string;
  /** These are for this command alone. They travel on the shell's input, so no process list shows them. */
  variables?: Record<string, string>;
  timeoutMs: number;
  signal?: AbortSignal;
  onOutput(chunk: Buffer): void;
}

/** `survivors` are the names of the processes that the command left running, and that were killed. */
export type CommandEnding = { survivors: string[] } & (
  | { how: "exited"; exitCode: number }
  | { how: "timedOut" | "cancelled" | "sandboxLost" | "unconfirmed" }
);

// As the first process of its own namespace, the shell can see and kill all that a command left.
// Those get a moment first, in which one that is only flushing its output ends by itself.
const PRELUDE = `
trap : HUP INT QUIT TERM
qi_relay= qi_relaying= qi_listener=
qi_scan() {
  qi_left= qi_relaying=
  [ $$ = 1 ] && for qi_process in /proc/[0-9]*; do
    [ $qi_process != /proc/1 ] && read -r qi_stat <$qi_process/stat || continue
    case $qi_stat in *") Z "*) continue ;; "$qi_relay ("*) qi_relaying=1; continue ;; esac
    qi_stat=\${qi_stat#*\\(}
    qi_left="$qi_left/\${qi_stat%\\)*}"
  done 2>/dev/null
  [ -n "$qi_left" ]
}
qi_end() {
  [ -z "$qi_listener" ] || { kill -KILL $qi_listener; wait $qi_listener; } 2>/dev/null
  qi_scan && sleep 0.1 && qi_scan
  qi_survivors=$qi_left
  while qi_scan; do kill -KILL -1; qi_relay=; done
  printf '\\036%s%s%.500s\\n' "$1" "$2" "$qi_survivors"
}
`;
/**
 * This listener is for a sandbox that signals cannot reach. While a command runs, a line on the shell's input asks
 * it to stop, and the end of that input, as when the executor dies, kills it.
 */
const LISTEN = "{ while read -r _; do kill -TERM -1; done; kill -KILL -1; } <&3 & qi_listener=$!; ";
/** Only LISTEN gets this copy of the input. With one, bash 3.2, which is macOS's sh, frees the input's buffer twice. */
const COPY_INPUT = "exec 3<&0\n";
/** These variables keep every tool from waiting for a person. */
const UNATTENDED = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  EDITOR: "true",
  VISUAL: "true",
  GIT_TERMINAL_PROMPT: "0",
  TERM: "dumb",
  // Without these, a REPL opens with a complaint about its terminal or its history.
  PYTHON_BASIC_REPL: "1",
  NODE_REPL_HISTORY: "",
};
const MAX_DIAGNOSTIC_CHARS = 2000;

export class ResidentShell {
  /** The start of what the backend printed on stderr, which explains a failed start. */
  diagnostics = "";
  alive = true;
  readonly shell: SandboxShell;
  /** The script that goes ahead of each command line. */
  readonly #commandPrefix: string;
  readonly #gone: Promise<void>;

  /** `variables` are for every command, beside the backend's. */
  constructor(shell: SandboxShell, variables: Record<string, string> = {}) {
    const { input, errors, gone, environment, directory, setUp = "", relay, interrupt } = shell;
    this.shell = shell;
    this.#commandPrefix = [
      relay ? `[ -n "$qi_relaying" ] || qi_relay=$(${relay} </dev/null 3<&- &); ` : "",
      interrupt ? "" : LISTEN,
      `(${exportStatement({ ...environment, ...UNATTENDED, ...variables })}cd ${quote(directory)} || exit; `,
    ].join("");
    this.#gone = gone.then(() => {
      this.alive = false;
    });
    errors.on("data", (text) => {
      this.diagnostics = `${this.diagnostics}${text}`.slice(0, MAX_DIAGNOSTIC_CHARS);
    });
    input.on("error", () => {}).write(`${PRELUDE}${interrupt ? "" : COPY_INPUT}${setUp}\n`);
  }

  async run({ line, variables = {}, timeoutMs, signal, onOutput }: Command): Promise<CommandEnding> {
    if (signal?.aborted) return { how: "cancelled", survivors: [] };
    const { input, output, keyboard, interrupt, sweep } = this.shell;
    const nonce = randomBytes(12).toString("hex");
    const finished = Promise.race([readUntilMark(output, nonce, onOutput), this.#gone]).then((report) => ({ report }));
    input.write(
      `${this.#commandPrefix}${exportStatement(variables)}set -- ${quote(line)}\n` +
        `command -v bash >/dev/null && exec bash -c -- "$1"; exec sh -c -- "$1") ` +
        `${keyboard ? "<&1" : "</dev/null"} 2>&1 3<&-; qi_end ${nonce} $?\n`,
    );
    const inTime = await awaitWithin(timeoutMs, finished, signal);
    if (inTime?.report !== undefined) {
      const [status, ...killedByShell] = inTime.report.split("/");
      const killedByBackend = (await sweep?.()) ?? [];
      return { how: "exited", exitCode: Number(status), survivors: [...killedByShell, ...killedByBackend] };
    }
    let how: "timedOut" | "cancelled" | "sandboxLost" = signal?.aborted ? "cancelled" : "timedOut";
    if (inTime) how = "sandboxLost";
    if (interrupt) await interrupt();
    else input.write("\n");
    const afterInterrupt = await awaitWithin(STOP_GRACE_MS, finished);
    if (afterInterrupt?.report !== undefined) {
      await sweep?.();
      return { how, survivors: [] };
    }
    const hasStopped = await this.close();
    return { how: hasStopped ? how : "unconfirmed", survivors: [] };
  }

  /** Kills everything inside, and returns whether it is known to have stopped. */
  async close(): Promise<boolean> {
    const { input, output, keyboard, destroy } = this.shell;
    this.alive = false;
    const stopped = destroy().then(() => this.#gone);
    const confirmed = await awaitWithin(
      KILL_CONFIRM_MS,
      stopped.then(() => true),
    );
    input.destroy();
    output.destroy();
    keyboard?.destroy();
    return confirmed ?? false;
  }
}

function exportStatement(variables: Record<string, string>): string {
  const words = Object.entries(variables).flatMap(([name, value]) =>
    /^[A-Za-z_]\w*$/.test(name) ? `${name}=${quote(value)}` : [],
  );
  return words.length > 0 ? `command export ${words.join(" ")} 2>/dev/null; ` : "";
}

/** Passes output on until the mark that the shell prints after a command, and returns the rest of the mark's line. */
function readUntilMark(output: Readable, nonce: string, onOutput: (chunk: Buffer) => void): Promise<string> {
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
      resolve(held.toString("utf8", mark.length, end).trimEnd());
    });
  });
}

/** Returns the promise's value, or undefined if it rejects, or if the time passes or the signal fires first. */
function awaitWithin<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve) => {
    const giveUp = (): void => finish(undefined);
    const timer = setTimeout(giveUp, ms);
    function finish(value: T | undefined): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      resolve(value);
    }
    signal?.addEventListener("abort", giveUp);
    promise.then(finish, (error: unknown) => {
      logIfBug(error);
      giveUp();
    });
  });
}
