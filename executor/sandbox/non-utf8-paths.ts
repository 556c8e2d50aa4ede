// A mask is mounted by its path, which Node can give to a program only as UTF-8. A secret file whose path is in
// another encoding therefore cannot be hidden, and no command may run beside it.

import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import { Refusal } from "../../proto/sys/errors.ts";
import { dependencyDirectoryOf } from "../files/generated-directories.ts";
import type { PathRules } from "../files/sensitive.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";
import { FileTree } from "../files/tree/file-tree.ts";

/** Throws a Refusal if such a file is at or below one of the directory's names that are not UTF-8. */
export function refuseNonUtf8Secrets(directory: string, { withheld, unreadable }: PathRules): void {
  const tree = new FileTree(directory);
  const isUndecodable = (path: string): boolean => !isUtf8(Buffer.from(path, "latin1"));
  for (const [path, stats] of tree.walk(".", (each) => isUndecodable(each) && !dependencyDirectoryOf(`${each}/`))) {
    const shown = join(directory, decodePath(path));
    if (isUndecodable(path) && (unreadable(shown) || (!stats.isDirectory() && withheld(shown)))) {
      throw new Refusal(`The sandbox cannot hide ${shown}, since its path is not UTF-8. Rename it, or move it out.`);
    }
  }
}
