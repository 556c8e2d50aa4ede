import { sha256 } from "../../proto/sys/hash.ts";
import { MAX_DIFF_FILE_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import type { Context } from "../tools/tool.ts";
import { showChange } from "./diff.ts";
import type { Target } from "./paths.ts";

/** Refuses if the file changed since the Session last saw it. The refusal counts as seeing it. */
export function checkFresh({ real, shown }: Target, current: Buffer, { seen, versions }: Context): void {
  const last = seen.get(real);
  const hash = sha256(current);
  if (!last || last === hash) return;
  if (current.length <= MAX_DIFF_FILE_BYTES) versions.putDurably(current);
  const earlier = versions.get(last);
  const change = earlier && showChange(earlier, current);
  const advice = change ? `Keep this change, and send your call again:\n${change}` : "Read it again before you go on.";
  throw new ToolFailure("STALE_READ", `Nothing was written: ${shown} changed since you last saw it. ${advice}`, {
    seen: [{ path: real, hash }],
  });
}
