// A file is hidden by mounting over its path, and Node can pass a path to bubblewrap or Docker only as UTF-8. A secret
// file whose path is not valid UTF-8 therefore cannot be hidden, so the sandbox refuses to start.

import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import { Refusal } from "../../proto/sys/errors.ts";
import { dependencyDirectoryOf } from "../files/generated-directories.ts";
import type { PathRules } from "../files/sensitive.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";
import { FileTree } from "../files/tree/file-tree.ts";

/** Throws a Refusal if a non-UTF-8 path under `directory` may hold secrets (`withheld`) or is denied (`unreadable`). */
export function refuseNonUtf8Secrets(directory: string, { withheld, unreadable }: PathRules): void {
  const tree = new FileTree(directory);
  // FileTree gives a path's raw bytes as a latin1 string.
  const isUndecodable = (path: string): boolean => !isUtf8(Buffer.from(path, "latin1"));
  for (const [path, stats] of tree.walk(".", (each) => isUndecodable(each) && !dependencyDirectoryOf(`${each}/`))) {
    const shown = join(directory, decodePath(path));
    if (isUndecodable(path) && (unreadable(shown) || (!stats.isDirectory() && withheld(shown)))) {
      throw new Refusal(`The sandbox cannot hide ${shown}, since its path is not UTF-8. Rename it, or move it out.`);
    }
  }
}
