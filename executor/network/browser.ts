// Runs the user's Chromium with no direct network access, and controls it with the DevTools protocol over a pipe. The
// browser exits when the pipe closes.

import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import type { ProtocolMapping } from "devtools-protocol/types/protocol-mapping.js";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { MAX_RESOURCE_BYTES, RENDER_HEAP_BYTES } from "../base/limits.ts";
import { findProgram, trySignal } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";

type Commands = ProtocolMapping.Commands;

const PROGRAM_NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const MAC_APP_NAMES = ["Chromium", "Google Chrome"];
const STDERR_TAIL_CHARS = 500;
const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  // Any request that Qi does not intercept, even to loopback, goes to a nonexistent proxy and fails.
  "--proxy-server=http://nowhere.invalid",
  "--proxy-bypass-list=<-loopback>",
  "--host-resolver-rules=MAP * ~NOTFOUND",
  // WebRTC and QUIC use UDP, which bypasses a proxy. Chrome and its headless shell name the WebRTC flag differently.
  "--webrtc-ip-handling-policy=disable_non_proxied_udp",
  "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
  "--disable-quic",
  // The two Omnibox features load built-in pages that are useless here, and cost more than most real pages.
  "--disable-features=MediaRouter,DialMediaRouteProvider,WebRtcHideLocalIpsWithMdns,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-component-extensions-with-background-pages",
  "--disable-extensions",
  "--disable-sync",
  "--disable-breakpad",
  "--disable-gpu",
  "--disable-dev-shm-usage",
  "--no-first-run",
  "--mute-audio",
  "--password-store=basic",
  "--use-mock-keychain",
  "--window-size=1280,2000",
  `--js-flags=--max-old-space-size=${RENDER_HEAP_BYTES / 2 ** 20}`,
];

/** One command of the DevTools protocol has failed, and the browser is still running. */
export class BrowserCommandError extends Error {}

export function findBrowser({ environment: { PATH, HOME = "" }, origin }: Scope): string {
  const macPathOf = (name: string): string =>
    ["", HOME].map((root) => `${root}/Applications/${name}.app/Contents/MacOS`).join(":");
  const [program] = [
    ...PROGRAM_NAMES.flatMap((name) => findProgram(name, PATH, origin) ?? []),
    ...MAC_APP_NAMES.flatMap((name) => findProgram(name, macPathOf(name), origin) ?? []),
  ];
  if (program) return program;
  throw new ToolFailure(
    "BROWSER_UNAVAILABLE",
    `render needs Chromium or Chrome, and none of ${PROGRAM_NAMES.join(", ")} is on PATH. Fetch without render, or ask the user to install one.`,
  );
}

export class Browser extends EventEmitter<ProtocolMapping.Events> {
  readonly #profile: string = mkdtempSync(join(tmpdir(), "qi-browser-"));
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly #waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  #lastCommandId = 0;
  #failure: Error | undefined;

  constructor(program: string, path: string | undefined, signal: AbortSignal) {
    super();
    // Chromium's sandbox does not work for root.
    const asRoot = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
    this.#child = spawn(program, [...FLAGS, ...asRoot, `--user-data-dir=${this.#profile}`, "about:blank"], {
      env: { PATH: path, HOME: this.#profile, TMPDIR: this.#profile },
      stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"],
      detached: true,
    });
    let errors = "";
    this.#child.stderr?.on("data", (chunk: Buffer) => {
      errors = (errors + chunk).slice(-STDERR_TAIL_CHARS);
    });
    // A broken pipe means that the browser has ended, which its exit reports.
    for (const pipe of this.#child.stdio) pipe?.on("error", () => {});
    // With --remote-debugging-pipe, Chromium reads commands from descriptor 3 and writes to descriptor 4.
    this.#listen(this.#child.stdio[4] as Readable);
    this.#exited = new Promise((resolve) => this.#child.on("error", resolve).on("exit", resolve)).then(() => {
      const message = `${program} ended early. Fetch without render.\n${errors}`;
      this.stop(new ToolFailure("BROWSER_UNAVAILABLE", message.trim()));
    });
    signal.addEventListener("abort", () => this.stop(signal.reason));
  }

  send<Method extends keyof Commands>(
    method: Method,
    params: Commands[Method]["paramsType"][0],
    sessionId?: string,
  ): Promise<Commands[Method]["returnType"]> {
    if (this.#failure) return Promise.reject(this.#failure);
    this.#lastCommandId += 1;
    const id = this.#lastCommandId;
    (this.#child.stdio[3] as Writable).write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  /** Kills the browser. All pending and future commands reject with `reason`. */
  stop(reason: Error): void {
    if (this.#failure) return;
    this.#failure = reason;
    if (this.#child.pid) trySignal(-this.#child.pid, "SIGKILL");
    for (const { reject } of this.#waiting.values()) reject(reason);
  }

  async close(): Promise<void> {
    this.stop(new Error("The browser is closed."));
    await this.#exited;
    await rm(this.#profile, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Each message ends in a NUL. */
  #listen(pipe: Readable): void {
    let partial = "";
    pipe.setEncoding("utf8").on("data", (chunk: string) => {
      const [first = "", ...others] = chunk.split("\0");
      const messages = [partial + first, ...others];
      partial = messages.pop() ?? "";
      try {
        if (partial.length > MAX_RESOURCE_BYTES) throw new Error("The page is too large to render.");
        for (const message of messages) this.#receive(message);
      } catch (error) {
        pipe.destroy();
        this.stop(error as Error);
      }
    });
  }

  #receive(message: string): void {
    const { id, method, params, result, error } = JSON.parse(message);
    const waiting = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (method) this.emit(method, params);
    else if (error) waiting?.reject(new BrowserCommandError(error.message));
    else waiting?.resolve(result);
  }
}
