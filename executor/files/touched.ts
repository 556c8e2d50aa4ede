// What a command made of the files that it names, so that edits through the shell show as churn too.
import { lstatSync, readFileSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { FileVersion } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_DIFF_FILE_BYTES } from "../base/limits.ts";
import { TICK_MS } from "./places.ts";
import { guardOf } from "./sensitive.ts";

const MAX_WORDS = 32;

export function touchedBy(line: string, sinceMs: number, scope: Scope): FileVersion[] {
  const words = [...new Set(line.match(/[^\s'"`;&|<>()=]{1,255}/g))].slice(0, MAX_WORDS);
  return words.flatMap((word) => {
    try {
      const path = resolve(scope.workspace, word);
      const stats = isWithin(scope.workspace, path) ? lstatSync(path, { throwIfNoEntry: false }) : undefined;
      if (!stats?.isFile() || stats.ctimeMs < sinceMs - TICK_MS || stats.size > MAX_DIFF_FILE_BYTES) return [];
      const { withheld, unreadable } = guardOf(scope);
      if (realpathSync(path) !== path || withheld(path) || unreadable(path)) return [];
      return { path, hash: sha256(readFileSync(path)) };
    } catch {
      return [];
    }
  });
}
