// A skill's files. Those from outside the workspace are copied to where the Session's commands can read them.
import { copyFileSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_SKILL_BYTES, MAX_SKILL_DEPTH, MAX_SKILL_FILES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { resolved } from "./places.ts";
import { guardOf } from "./sensitive.ts";

const SKIPPED = [".git", "node_modules", "__pycache__", ".venv"];

/** Its real path, unless it leads out of the skill or may not be read. */
export function skillFile(scope: Scope, directory: string, path: string): string | undefined {
  const real = resolved(join(directory, path));
  // Qi's own home counts as sensitive, and holds the user's skills, so a skill is judged as a workspace is.
  const [own, { sensitive, unreadable }] = [guardOf({ ...scope, workspace: directory }), guardOf(scope)];
  if (!real || !isWithin(directory, real) || (isWithin(scope.workspace, real) && sensitive(real))) return undefined;
  return own.sensitive(real) || unreadable(real) ? undefined : real;
}

/** Relative to the skill, in order. */
export function skillFiles(scope: Scope, directory: string): string[] {
  const [files, folders]: [string[], string[]] = [[], [""]];
  for (const folder of folders) {
    for (const entry of readdirSync(join(directory, folder), { withFileTypes: true })) {
      const path = join(folder, entry.name);
      const real = SKIPPED.includes(entry.name) ? undefined : skillFile(scope, directory, path);
      if (real && entry.isDirectory() && path.split("/").length < MAX_SKILL_DEPTH) folders.push(path);
      else if (real && statSync(real).isFile()) files.push(path);
    }
    if (files.length + folders.length > MAX_SKILL_FILES)
      throw new ToolFailure("FILE_TOO_LARGE", `The skill has over ${MAX_SKILL_FILES} files and folders.`);
  }
  return files.sort();
}

export function copySkill(directory: string, files: readonly string[], copy: string): void {
  if (files.reduce((sum, path) => sum + statSync(join(directory, path)).size, 0) > MAX_SKILL_BYTES)
    throw new ToolFailure("FILE_TOO_LARGE", `The skill has over ${MAX_SKILL_BYTES >> 20} MiB of files.`);
  const draft = `${copy}~`;
  rmSync(draft, { recursive: true, force: true });
  for (const path of files) {
    mkdirSync(dirname(join(draft, path)), { recursive: true });
    copyFileSync(join(directory, path), join(draft, path));
  }
  rmSync(copy, { recursive: true, force: true });
  renameSync(draft, copy);
}
