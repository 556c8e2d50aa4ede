// AGENTS.md and its kin: the user's own, and then the repository's from its root down.
import { closeSync, openSync, readdirSync, readSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import type { ExtensionsInstructions } from "../../../proto/gen/qi/v1/extensions.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { TryReading } from "./mistakes.ts";
import { checkBelongsToProject, type SearchRoots } from "./places.ts";

export const MAX_INSTRUCTION_BYTES: number = 32 * 1024;
const NAMES = ["agents.override.md", "agents.md", "claude.md"];

export function readInstructions(
  where: SearchRoots,
  attempt: TryReading,
  problems: string[],
): ExtensionsInstructions[] {
  const { home, user, workspace, levels } = where;
  const read = (path: string, own: boolean): { path: string; shown: string; text: string } | undefined =>
    attempt(() => {
      if (!own) checkBelongsToProject(where, { path });
      const shown = own ? path.replace(`${user}/`, "~/") : relative(workspace, path);
      return { path: realpathSync.native(path), shown, text: readHead(path, MAX_INSTRUCTION_BYTES + 1).trim() };
    });
  const first = (folders: string[], own: boolean): { path: string; shown: string; text: string }[] => {
    for (const path of folders.flatMap(namedIn)) {
      const file = read(path, own);
      if (file?.text) return [file];
    }
    return [];
  };
  const all = [
    ...first([home, join(user, ".agents"), user, join(user, ".codex"), join(user, ".claude")], true),
    ...levels.toReversed().flatMap((level) => first([level], false)),
  ].filter(({ path }, index, files) => files.findIndex((each) => each.path === path) === index);
  const share = fairShare(all.map(({ text }) => Buffer.byteLength(text)));
  return all.map(({ shown: path, text }) => {
    if (Buffer.byteLength(text) <= share) return { path, text };
    problems.push(
      `Only the first ${share} bytes of ${path} are used, since instructions have ${MAX_INSTRUCTION_BYTES} in all. Move details to a skill.`,
    );
    return { path, text: `${Buffer.from(text).toString("utf8", 0, share)}\n[The rest of this file was cut.]` };
  });
}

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

function namedIn(folder: string): string[] {
  try {
    if (!isAbsolute(folder) || !statSync(folder, { throwIfNoEntry: false })) return [];
    const names = readdirSync(folder).sort();
    return NAMES.flatMap((wanted) => names.filter((name) => name.toLowerCase() === wanted)).map((name) =>
      join(folder, name),
    );
  } catch {
    return [];
  }
}

/** The most that one may have, so that a long file does not push out the others. */
function fairShare(sizes: number[]): number {
  let left = MAX_INSTRUCTION_BYTES;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return MAX_INSTRUCTION_BYTES;
}
