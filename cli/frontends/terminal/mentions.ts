// Finds the files that a prompt names with an @. The kernel proposes a read of each for the model, so the broker and
// the user's hooks decide on it as they do on any other read.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";

/** Matches `@path`, and `@"a path"` as completion writes one with spaces. An address such as a@b.c is no mention. */
const MENTION = /(?<![\w@./-])@(?:"([^"\p{Cc}]{1,1000})"|([^\s@"\p{Cc}，。；：！？、（）]{1,1000}))/gu;
const CLOSING_PUNCTUATION = /[.,;:!?)\]}'`]{1,8}$/;
/** A pasted text may hold any number of words that start with an @, and only this many are looked up. */
const MAX_LOOKUPS = 100;
const MAX_FILES = 10;
/** The files share one message with the prompt. The model can still read one that does not fit. */
const MAX_TOTAL_BYTES = 128 * 1024;

/** Returns the paths as they were typed. A word that names no file, such as `@types/node`, is left out. */
export function findMentionedFiles(prompt: string, workspace: string): string[] {
  const paths = new Set<string>();
  let bytesLeft = MAX_TOTAL_BYTES;
  let lookups = 0;
  for (const [, quoted, bare = ""] of prompt.matchAll(MENTION)) {
    lookups += 1;
    if (lookups > MAX_LOOKUPS || paths.size === MAX_FILES) break;
    const candidates = quoted ? [quoted] : [bare, bare.replace(CLOSING_PUNCTUATION, "")];
    const files = candidates.map((path) => ({ path, bytes: measureFile(resolve(workspace, path)) }));
    const file = files.find(({ bytes }) => bytes <= bytesLeft);
    if (!file || paths.has(file.path)) continue;
    paths.add(file.path);
    bytesLeft -= file.bytes;
  }
  return [...paths];
}

/** Returns Infinity for anything but a regular file. */
function measureFile(path: string): number {
  try {
    const stats = statSync(path);
    return stats.isFile() ? stats.size : Infinity;
  } catch (error) {
    rethrowIfBug(error);
    return Infinity;
  }
}
