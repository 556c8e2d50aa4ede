// A cover is mounted by its path, which Node can give a program only as UTF-8. So a file that has to be hidden, and
// whose path is in another encoding, cannot be, and no command may run beside it.
import { isUtf8 } from "node:buffer";
import { join } from "node:path";
import { Refusal } from "../../proto/sys/errors.ts";
import { decodePath } from "../changes/entry.ts";
import { dependencyDirectoryOf } from "../changes/generated.ts";
import { Tree } from "../changes/tree.ts";
import type { Guard } from "../files/sensitive.ts";

/** Throws a Refusal if such a file is at or below one of the directory's names that are not UTF-8. */
export function checkUndecodable(directory: string, { withheld, unreadable }: Guard): void {
  const tree = new Tree(directory);
  const isUndecodable = (path: string): boolean => !isUtf8(Buffer.from(path, "latin1"));
  for (const [path, stats] of tree.walk(".", (each) => isUndecodable(each) && !dependencyDirectoryOf(`${each}/`))) {
    const shown = join(directory, decodePath(path));
    if (isUndecodable(path) && (unreadable(shown) || (!stats.isDirectory() && withheld(shown))))
      throw new Refusal(`The sandbox cannot hide ${shown}, since its path is not UTF-8. Rename it, or move it out.`);
  }
}
