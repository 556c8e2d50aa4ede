// Loads an extension package's files into memory from a folder or a tarball, and validates each path and size.

import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { Refusal } from "../../../proto/sys/errors.ts";
import { failpoint } from "../../../proto/sys/failpoints.ts";
import { sha256 } from "../../../proto/sys/hash.ts";

const MIB = 1024 * 1024;
const MAX_FILE_BYTES = 2 * MIB;
const MAX_BYTES = 96 * MIB;
const MAX_FILES = 10_000;
const MAX_DEPTH = 32;
/** These paths are skipped, so that a package has the same digest whether it comes from npm, git or a folder. */
const SKIPPED = /(^|\/)(\.git|node_modules|\.DS_Store)(\/|$)/i;

export function findPathProblem(path: string): string | undefined {
  const parts = path.split("/");
  if (parts.some((part) => ["", ".", ".."].includes(part))) return "leads out of the package";
  if (/[\\\p{Cc}]/u.test(path)) return "has a backslash or a control character";
  return parts.length > MAX_DEPTH ? `is over ${MAX_DEPTH} folders deep` : undefined;
}

export class Tree {
  readonly files: Map<string, { bytes: Buffer; executable: boolean }> = new Map();
  readonly #lowerCasePaths = new Set<string>();
  #bytes = 0;

  /** The digest covers every path, content and executable bit. */
  get digest(): string {
    const lines = [...this.files].map(
      ([path, { bytes, executable }]) => `${path}\0${executable ? "x" : "-"}${sha256(bytes)}\n`,
    );
    return `sha256-${sha256(lines.sort().join(""))}`;
  }

  /** Validates a file and counts it towards the package's limits. Call it before reading the file's content. */
  admit(path: string, size: number, isRegular: boolean): void {
    // This is Unicode normalisation. Some file systems treat names that differ only in that, or in case, as one file.
    const lowerCasePath = path.normalize().toLowerCase();
    this.#bytes += size;
    const problem = findPathProblem(path) ?? this.#findProblem(lowerCasePath, size, isRegular);
    if (problem) throw new Refusal(`The package's ${JSON.stringify(path)} ${problem}. Its author must change that.`);
    this.#lowerCasePaths.add(lowerCasePath);
  }

  #findProblem(lowerCasePath: string, size: number, isRegular: boolean): string | undefined {
    if (!isRegular) return "is a link or a special file";
    if (size > MAX_FILE_BYTES) return `is over ${MAX_FILE_BYTES / MIB} MiB`;
    if (this.#lowerCasePaths.has(lowerCasePath)) return "is there twice, if letter case is ignored";
    if (this.#bytes > MAX_BYTES) return `takes the package over ${MAX_BYTES / MIB} MiB`;
    if (this.#lowerCasePaths.size >= MAX_FILES) return `takes the package over ${MAX_FILES} files`;
    return undefined;
  }

  writeTo(directory: string): void {
    for (const [path, { bytes, executable }] of this.files) {
      mkdirSync(dirname(join(directory, path)), { recursive: true });
      writeFileSync(join(directory, path), bytes, { mode: executable ? 0o700 : 0o600, flag: "wx", flush: true });
      failpoint("after a package's file is written", path);
    }
  }
}

export function readDirectoryTree(root: string): Tree {
  const tree = new Tree();
  const folders = [""];
  for (const folder of folders) {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (SKIPPED.test(path)) continue;
      if (entry.isDirectory()) folders.push(path);
      else {
        const { size = 0, mode = 0 } = entry.isFile() ? statSync(join(root, path)) : {};
        tree.admit(path, size, entry.isFile());
        tree.files.set(path, { bytes: readFileSync(join(root, path)), executable: Boolean(mode & 0o100) });
      }
    }
  }
  return tree;
}

/** Reads an archive, and drops its one top folder from each path. */
export async function readTarTree(input: Readable): Promise<Tree> {
  const tree = new Tree();
  const { Parser } = await import("./tar.ts");
  const parser = new Parser({ strict: true });
  try {
    await new Promise((resolve, reject) => {
      parser.on("entry", (entry: import("./tar.ts").ReadEntry) => {
        const path = entry.path.replace(/^[^/]+\//, "");
        const chunks: Buffer[] = [];
        if (entry.type === "Directory" || SKIPPED.test(path)) return void entry.resume();
        try {
          tree.admit(path, entry.size, entry.type === "File");
        } catch (error) {
          return reject(error);
        }
        entry.on("data", (chunk) => void chunks.push(chunk));
        entry.on("end", () => {
          const executable = Boolean((entry.mode ?? 0) & 0o100);
          tree.files.set(path, { bytes: Buffer.concat(chunks), executable });
        });
      });
      input.on("error", reject);
      parser.on("error", reject);
      parser.on("end", resolve);
      input.pipe(parser);
    });
    return tree;
  } finally {
    input.destroy();
  }
}
