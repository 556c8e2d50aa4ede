// What the word at the cursor could become: a slash command, or a file after an @.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import fuzzysort, { type Snapshot } from "fuzzysort";
import { ignoreFlags } from "../../../proto/domain/ignore-files.ts";
import { logIfBug } from "../../client/errors.ts";
import { oneLine } from "../../view/text.ts";
import type { Say } from "../../view/words/index.ts";
import { COMMANDS } from "./commands/index.ts";
import type { ExtensionCommand } from "./context.ts";
import type { Draft } from "./draft.ts";
import type { Option } from "./ui.ts";

export interface Menu {
  kind: "command" | "file";
  /** Where the word starts. Each value replaces it. */
  start: number;
  options: Option<string>[];
  selected: number;
}

const MAX_FILES = 200_000;
const MAX_MATCHES = 50;
const MAX_WORD_CHARS = 300;
const FRESH_MS = 10_000;

export class Completion {
  readonly #workspace: () => string;
  readonly #onFiles: () => void;
  #files: Snapshot | undefined;
  #first: string[] = [];
  #listedAtMs = 0;

  constructor(workspace: () => string, onFiles: () => void) {
    this.#workspace = workspace;
    this.#onFiles = onFiles;
  }

  menu({ text, cursor }: Draft, say: Say, extensionCommands: () => ExtensionCommand[]): Menu | undefined {
    if (/^\/[\p{L}\p{N}_.:-]*$/u.test(text)) {
      const typed = text.slice(1).toLowerCase();
      const rank = (name: string): number => (name === typed ? -1 : name.indexOf(typed));
      const options = [...COMMANDS.map(({ name }) => ({ name, description: say(`/${name}`) })), ...extensionCommands()]
        .filter(({ name }) => name.includes(typed))
        .toSorted((a, b) => rank(a.name) - rank(b.name))
        .map(({ name, description }) => ({ label: `/${name}`, detail: oneLine(description), value: `/${name}` }));
      return options.length > 0 ? { kind: "command", start: 0, options, selected: 0 } : undefined;
    }
    const [, query] = /(?:^|[^\w@./-])@([^\s@]*)$/.exec(text.slice(Math.max(cursor - MAX_WORD_CHARS, 0), cursor)) ?? [];
    if (query === undefined) return undefined;
    if (Date.now() - this.#listedAtMs > FRESH_MS) void this.#list().catch(logIfBug);
    const found =
      query && this.#files
        ? fuzzysort.go(query, this.#files, { limit: MAX_MATCHES, threshold: 0 }).map(({ target }) => target)
        : this.#first;
    const options = found.map((path) => ({ label: path, value: `@${/\s/.test(path) ? JSON.stringify(path) : path}` }));
    return options.length > 0 ? { kind: "file", start: cursor - query.length - 1, options, selected: 0 } : undefined;
  }

  /** With ripgrep, which unlike git runs nothing that a repository configures. */
  async #list(): Promise<void> {
    this.#listedAtMs = Number.POSITIVE_INFINITY;
    const { rgPath } = await import("@vscode/ripgrep");
    const flags = ["--files", "--no-config", "--hidden", ...ignoreFlags(this.#workspace()), "--glob=!.git"];
    const search = spawn(rgPath, flags, { cwd: this.#workspace(), stdio: ["ignore", "pipe", "ignore"] }).on(
      "error",
      () => {},
    );
    const paths: string[] = [];
    for await (const path of createInterface({ input: search.stdout })) if (paths.push(path) >= MAX_FILES) break;
    search.kill();
    this.#files = fuzzysort.snapshot(paths);
    this.#first = paths
      .sort((a, b) => Number(a.includes("/")) - Number(b.includes("/")) || (a < b ? -1 : 1))
      .slice(0, MAX_MATCHES);
    this.#listedAtMs = Date.now();
    this.#onFiles();
  }
}
