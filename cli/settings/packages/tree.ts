// A package's files, in memory. Whatever their source, they are checked as they come in.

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
/** Left out of every source, so that one package has one digest. */
const SKIPPED = /(^|\/)(\.git|node_modules|\.DS_Store)(\/|$)/i;

export function pathProblem(path: string): string | undefined {
  const parts = path.split("/");
  if (parts.some((part) => ["", ".", ".."].includes(part))) return "leads out of the package";
  if (/[\\\p{Cc}]/u.test(path)) return "has a backslash or a control character";
  return parts.length > MAX_DEPTH ? `is over ${MAX_DEPTH} folders deep` : undefined;
}

export class Tree {
  readonly files: Map<string, { bytes: Buffer; executable: boolean }> = new Map();
  readonly #folded = new Set<string>();
  #bytes = 0;

  /** Of every path, content and executable bit. */
  get digest(): string {
    const lines = [...this.files].map(
      ([path, { bytes, executable }]) => `${path}\0${executable ? "x" : "-"}${sha256(bytes)}\n`,
    );
    return `sha256-${sha256(lines.sort().join(""))}`;
  }

  /** Before a byte of it is read. */
  admit(path: string, size: number, regular: boolean): void {
    const folded = path.normalize().toLowerCase();
    this.#bytes += size;
    const problem =
      pathProblem(path) ||
      (!regular && "is a link or a special file") ||
      (size > MAX_FILE_BYTES && `is over ${MAX_FILE_BYTES / MIB} MiB`) ||
      (this.#folded.has(folded) && "is there twice, if letter case is ignored") ||
      (this.#bytes > MAX_BYTES && `takes the package over ${MAX_BYTES / MIB} MiB`) ||
      (this.#folded.size >= MAX_FILES && `takes the package over ${MAX_FILES} files`);
    if (problem) throw new Refusal(`The package's ${JSON.stringify(path)} ${problem}. Its author must change that.`);
    this.#folded.add(folded);
  }

  writeTo(directory: string): void {
    for (const [path, { bytes, executable }] of this.files) {
      mkdirSync(dirname(join(directory, path)), { recursive: true });
      writeFileSync(join(directory, path), bytes, { mode: executable ? 0o700 : 0o600, flag: "wx", flush: true });
      failpoint("after a package's file is written", path);
    }
  }
}

export function fromDirectory(root: string): Tree {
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

/** Its one top folder is dropped. */
export async function fromTar(input: Readable): Promise<Tree> {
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
        entry.on(
          "end",
          () =>
            void tree.files.set(path, { bytes: Buffer.concat(chunks), executable: Boolean((entry.mode ?? 0) & 0o100) }),
        );
      });
      input.on("error", reject).pipe(parser.on("error", reject).on("end", resolve));
    });
    return tree;
  } finally {
    input.destroy();
  }
}
