// Reads AGENTS.md and files like it: first the user's own, and then the repository's from its root down.
import { closeSync, openSync, readdirSync, readSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import type { ExtensionsInstructions } from "../../../proto/gen/qi/v1/extensions.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { TryReading } from "./mistakes.ts";
import { checkBelongsToProject, type Scope, type SearchRoots } from "./places.ts";

export const MAX_INSTRUCTION_BYTES: number = 32 * 1024;
/** In each folder, the first of these that has any text is used. */
const FILE_NAMES = ["agents.override.md", "agents.md", "claude.md"];

interface InstructionFile {
  realPath: string;
  /** The path as the model and the user are shown it. */
  shownPath: string;
  text: string;
}

export function readInstructions(
  roots: SearchRoots,
  tryReading: TryReading,
  problems: string[],
): ExtensionsInstructions[] {
  const { home, userHome, projectDirectories } = roots;
  const readFirst = (folders: string[], scope: Scope): InstructionFile[] => {
    for (const path of folders.flatMap(listInstructionFiles)) {
      const file = tryReading(() => readInstructionFile(roots, path, scope));
      if (file?.text) return [file];
    }
    return [];
  };
  const userFolders = [home, join(userHome, ".agents"), userHome, join(userHome, ".codex"), join(userHome, ".claude")];
  const found = [
    ...readFirst(userFolders, "user"),
    ...projectDirectories.toReversed().flatMap((directory) => readFirst([directory], "project")),
  ];
  const unique = found.filter(({ realPath }, index) => found.findIndex((each) => each.realPath === realPath) === index);
  const maxBytesPerFile = findFairShare(unique.map(({ text }) => Buffer.byteLength(text)));
  return unique.map(({ shownPath: path, text }) => {
    if (Buffer.byteLength(text) <= maxBytesPerFile) return { path, text };
    problems.push(
      `Only the first ${maxBytesPerFile} bytes of ${path} are used, since instructions have ${MAX_INSTRUCTION_BYTES} in all. Move details to a skill.`,
    );
    return {
      path,
      text: `${Buffer.from(text).toString("utf8", 0, maxBytesPerFile)}\n[The rest of this file was cut.]`,
    };
  });
}

function readInstructionFile(roots: SearchRoots, path: string, scope: Scope): InstructionFile {
  if (scope === "project") checkBelongsToProject(roots, { path });
  const shownPath = scope === "user" ? path.replace(`${roots.userHome}/`, "~/") : relative(roots.workspace, path);
  return { realPath: realpathSync.native(path), shownPath, text: readHead(path, MAX_INSTRUCTION_BYTES + 1).trim() };
}

/** Reads the start of a text file, and normalises its line endings to "\n". */
export function readHead(path: string, maxBytes: number): string {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Refusal(`${path} is not a regular file.`);
  const descriptor = openSync(path, "r");
  const bytes = Buffer.alloc(Math.min(stats.size, maxBytes));
  try {
    const text = new TextDecoder().decode(bytes.subarray(0, readSync(descriptor, bytes)));
    if (text.includes("\0")) throw new Refusal(`${path} is not UTF-8 text. Save it as that.`);
    return text.replace(/\r\n?/g, "\n");
  } finally {
    closeSync(descriptor);
  }
}

function listInstructionFiles(folder: string): string[] {
  try {
    if (!isAbsolute(folder) || !statSync(folder, { throwIfNoEntry: false })) return [];
    const names = readdirSync(folder).sort();
    const matching = FILE_NAMES.flatMap((wanted) => names.filter((name) => name.toLowerCase() === wanted));
    return matching.map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/**
 * Divides the byte budget by max-min fairness, so that one long file does not crowd out the others. Returns the limit
 * for each file.
 */
function findFairShare(sizes: number[]): number {
  let left = MAX_INSTRUCTION_BYTES;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return MAX_INSTRUCTION_BYTES;
}
