// Finds the artifact that holds an Action's whole output.
import type { Result } from "../../../proto/gen/qi/v1/types.ts";

/** The executor adds a line to a shortened output, such as "[… read or grep artifact://HASH]". */
export const ARTIFACT_NOTE: RegExp = /^\[[^[\]\n]*read or grep (artifact:\/\/[0-9a-f]{64})\]$/m;

/** Returns the artifact's hash. A check's result names its artifact only in that note. */
export function findWholeOutput(result: Result | undefined): string | undefined {
  const address = result?.artifact || ARTIFACT_NOTE.exec(result?.output ?? "")?.[1];
  return address?.replace("artifact://", "");
}
