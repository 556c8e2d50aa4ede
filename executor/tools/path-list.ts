import { listSome } from "../../proto/domain/list-some.ts";

const MAX_NAMED_FILES = 50;

/** Returns a line that names some files after a title, or an empty text if there are none. */
export function describePaths(title: string, paths: readonly string[]): string {
  return paths.length > 0 ? `${title}: ${listSome(paths, MAX_NAMED_FILES)}` : "";
}
