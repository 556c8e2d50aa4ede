// A long-lived shell that runs a sandbox's commands one after another. The sandbox is reused because starting one costs
// several times as much as a small command, and so that a Run's commands share a loopback interface.

import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { AwakeTimeout } from "../../proto/sys/awake-timer.ts";
import { quote } from "../../proto/sys/shell.ts";
import { logIfBug } from "../base/bugs.ts";
import { KILL_CONFIRM_MS, STOP_GRACE_MS } from "../base/limits.ts";
import type { SandboxShell } from "./backends/backend.ts";

export interface Command {
  line: string;
  /** Environment variables for this command only. They are sent on the shell's stdin, so `ps` does not show them. */
  variables?: Record<string, string>;
  timeoutMs: number;
  signal?: AbortSignal;
  onOutput(chunk: Buffer): void;
}

/**
 * `survivors` are the names of the processes that the command left running, and that were killed. `sandboxLost` means
 * that the shell itself exited, and `unconfirmed` that the command was killed but is not known to have stopped.
 */
export type CommandEnding = { survivors: string[] } & (
  | { how: "exited"; exitCode: number }
  | { how: "timedOut" | "cancelled" | "sandboxLost" | "unconfirmed" }
);

// A shell reads its script from a pipe one byte at a time, so all that each command repeats is in functions. As PID 1
// of its namespace, the shell can see and kill every leftover process.
// - `qi_exec LINE` replaces its subshell with the command.
// - `qi_scan` lists the leftovers in `qi_left`, skipping zombies and the proxy relay, and succeeds if there are any.
//   If `qi_proc` is a container's /proc, which has other processes too, it lists only the shell's children.
// - `qi_end NONCE STATUS` gives them 0.1 s to flush their output and exit, and kills the rest. It then prints the end
//   marker: the byte 0x1e, the nonce, the exit status, and "/name" for each process that it killed.
const PRELUDE = `
trap : HUP INT QUIT TERM
qi_relay= qi_relaying= qi_listener= qi_proc=/proc
qi_exec() {
  command -v bash >/dev/null && exec bash -c -- "$1"
  exec sh -c -- "$1"
}
qi_scan() {
  qi_left= qi_relaying=
  [ $$ = 1 ] && read -r qi_self qi_stat <$qi_proc/self/stat && for qi_process in $qi_proc/[0-9]*; do
    [ $qi_process != $qi_proc/$qi_self ] && read -r qi_stat <$qi_process/stat || continue
    [ $qi_self = 1 ] || case \${qi_stat##*\\) } in ?" $qi_self "*) ;; *) continue ;; esac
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
/** All that the shell starts inherits this, so that Linux kills it before any service when memory runs out. */
const DIE_FIRST = "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null\n";
/**
 * A background job for a sandbox that the executor cannot signal (Docker). While a command runs, a line on the shell's
 * stdin sends it SIGTERM. End of file, as when the executor dies, sends it SIGKILL.
 */
const START_STOP_LISTENER = "{ while read -r _; do kill -TERM -1; done; kill -KILL -1; } <&3 & qi_listener=$!; ";
/** Duplicates stdin for the stop listener. It is skipped otherwise, as it causes a double free in macOS's bash 3.2. */
const COPY_INPUT = "exec 3<&0\n";
/** These variables stop tools from opening a pager or an editor, or prompting for input. */
const NON_INTERACTIVE_VARIABLES = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  EDITOR: "true",
  VISUAL: "true",
  GIT_TERMINAL_PROMPT: "0",
  TERM: "dumb",
  // Without these, a REPL starts with a warning about its terminal or its history file.
  PYTHON_BASIC_REPL: "1",
  NODE_REPL_HISTORY: "",
};
const MAX_DIAGNOSTIC_CHARS = 2000;

export class ResidentShell {
  /** The start of what the backend printed on stderr, which explains a failed start. */
  diagnostics = "";
  alive = true;
  readonly shell: SandboxShell;
  /**
   * The script that precedes each command line. It restarts the proxy relay if needed, and starts the stop listener.
   */
  readonly #commandPrefix: string;
  readonly #gone: Promise<void>;

  /** `variables` are for every command, beside the backend's. */
  constructor(shell: SandboxShell, variables: Record<string, string> = {}) {
    const { input, errors, gone, environment, directory, setUp = "", relay, interrupt } = shell;
    this.shell = shell;
    this.#commandPrefix = [
      relay ? `[ -n "$qi_relaying" ] || qi_relay=$(${relay} </dev/null 3<&- &); ` : "",
      interrupt ? "" : START_STOP_LISTENER,
    ].join("");
    const exports = exportStatement({ ...environment, ...NON_INTERACTIVE_VARIABLES, ...variables });
    const defineEnter = `qi_enter() { ${exports}cd ${quote(directory)} || exit; }\n`;
    this.#gone = gone.then(() => {
      this.alive = false;
    });
    errors.on("data", (text) => {
      this.diagnostics = `${this.diagnostics}${text}`.slice(0, MAX_DIAGNOSTIC_CHARS);
    });
    input.on("error", () => {}).write(`${PRELUDE}${defineEnter}${DIE_FIRST}${interrupt ? "" : COPY_INPUT}${setUp}\n`);
  }

  async run({ line, variables = {}, timeoutMs, signal, onOutput }: Command): Promise<CommandEnding> {
    if (signal?.aborted) return { how: "cancelled", survivors: [] };
    const { input, output, keyboard, interrupt, sweep } = this.shell;
    const nonce = randomBytes(12).toString("hex");
    const finished = Promise.race([readUntilMarker(output, nonce, onOutput), this.#gone]).then((report) => ({
      report,
    }));
    input.write(
      `${this.#commandPrefix}(qi_enter; ${exportStatement(variables)}qi_exec ${quote(line)}) ` +
        `${keyboard ? "<&1" : "</dev/null"} 2>&1 3<&-; qi_end ${nonce} $?\n`,
    );
    const inTime = await awaitWithin(timeoutMs, finished, signal);
    if (inTime?.report !== undefined) {
      const [status, ...killedByShell] = inTime.report.split("/");
      const killedByBackend = (await sweep?.()) ?? [];
      return { how: "exited", exitCode: Number(status), survivors: [...killedByShell, ...killedByBackend] };
    }
    let how: "timedOut" | "cancelled" | "sandboxLost" = signal?.aborted ? "cancelled" : "timedOut";
    // The wait ended in time but with no end marker, so the shell itself has exited.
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

/** Forwards output until the end marker that `qi_end` prints, and returns the rest of the marker's line. */
function readUntilMarker(output: Readable, nonce: string, onOutput: (chunk: Buffer) => void): Promise<string> {
  const marker = Buffer.from(`\x1e${nonce}`);
  let held: Buffer = Buffer.of();
  return new Promise((resolve) => {
    output.on("data", function onData(chunk: Buffer): void {
      const data = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      const found = data.indexOf(marker);
      // The marker may be split between two chunks.
      const start = found >= 0 ? found : data.indexOf(0x1e, Math.max(0, data.length - marker.length));
      held = data.subarray(start < 0 ? data.length : start);
      if (start !== 0) onOutput(data.subarray(0, data.length - held.length));
      const end = found >= 0 ? held.indexOf("\n") : -1;
      if (end < 0) return;
      output.off("data", onData);
      resolve(held.toString("utf8", marker.length, end).trimEnd());
    });
  });
}

/** Returns the promise's value, or undefined if it rejects, or if the time passes or the signal fires first. */
function awaitWithin<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve) => {
    const giveUp = (): void => finish(undefined);
    const timer = new AwakeTimeout(giveUp, ms);
    function finish(value: T | undefined): void {
      timer.clear();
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
