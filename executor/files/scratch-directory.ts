import { mkdirSync, mkdtempSync } from "node:fs";
import { statePath } from "../../proto/sys/paths.ts";

/** Makes a new directory, which the caller removes. If the executor dies first, the next one removes it. */
export function makeScratchDirectory(home: string): string {
  const scratch = statePath(home, "scratch");
  mkdirSync(scratch, { recursive: true, mode: 0o700 });
  return mkdtempSync(`${scratch}/`);
}
