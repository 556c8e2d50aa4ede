import { lstatSync } from "node:fs";
import { dirname, relative } from "node:path";
import { Refusal } from "../../../proto/sys/errors.ts";

/** A repository could make .qi, or the draft that is renamed into place, a link to any file of the user's. */
export function checkNoLinks(workspace: string, path: string): void {
  const parts = [`${path}.new`];
  for (let at = path; at !== workspace; at = dirname(at)) parts.push(at);
  const link = parts.find((each) => lstatSync(each, { throwIfNoEntry: false })?.isSymbolicLink());
  if (link) throw new Refusal(`${relative(workspace, link)} is a link, and Qi does not write through one. Remove it.`);
}
