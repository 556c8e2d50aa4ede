import { lstatSync } from "node:fs";
import { dirname, relative } from "node:path";
import { Refusal } from "../../../proto/sys/errors.ts";

/**
 * Refuses to write to `path` through a symlink. A malicious repository could make any component of it, such as .qi, or
 * the temporary file PATH.new a symlink to one of the user's files.
 */
export function checkNoLinks(workspace: string, path: string): void {
  const parts = [`${path}.new`];
  for (let at = path; at !== workspace; at = dirname(at)) parts.push(at);
  const link = parts.find((each) => lstatSync(each, { throwIfNoEntry: false })?.isSymbolicLink());
  if (link) throw new Refusal(`${relative(workspace, link)} is a link, and Qi does not write through one. Remove it.`);
}
