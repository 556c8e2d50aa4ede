// Plans a file tool's change. The plan goes to the journal before it is applied, so that recovery can tell whether a
// crash came before, during or after the change.

import { lstatSync } from "node:fs";
import { dirname } from "node:path";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { syncDirectory } from "../../proto/sys/disk.ts";
import { runJob } from "../base/jobs/run.ts";
import { KeyedQueue } from "../base/keyed-queue.ts";
import { MAX_EDIT_BYTES } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import type { FileOperation } from "../changes/operations.ts";
import { formatDiff } from "../files/edit/diff.ts";
import { fileTooLarge, REWRITE_FILE, type Rewrite, sizeOfRewrite } from "../files/edit/rewrite.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { type FileTarget, notFound } from "../files/tool-paths.ts";
import type { FilePlan, ToolContext } from "./tool.ts";

/** Two Sessions must not check and write one file at the same time. */
const writes = new KeyedQueue();

/** Stores both versions before the file is touched, so that a torn write can be recognised and finished. */
export async function planRewrite(
  target: FileTarget,
  rewrite: Rewrite,
  message: string,
  context: ToolContext,
): Promise<FilePlan> {
  if (rewrite.after.length > MAX_EDIT_BYTES) throw fileTooLarge(target.shown);
  const path = target.real;
  const { before, after, beforeHash, afterHash } = await context.versions.putDurably(rewrite);
  const file = { path, before: beforeHash, after: afterHash };
  return {
    files: [file],
    expected: completedResult(message, {
      seen: [{ path, hash: afterHash }],
      diff: await formatDiff(before ?? Buffer.of(), after),
    }),
    async apply(): Promise<void> {
      await context.changes.recordBefore(context.scope, { access: "write", path });
      // The file is checked again, since much time may have passed since planning if the journal was restarting.
      const write = { real: path, shown: target.shown, before, after };
      const { isWritten } = await writes.run(path, () => runJob(REWRITE_FILE, write, sizeOfRewrite(write)));
      if (!isWritten) {
        throw new ToolFailure("STALE_READ", `Nothing was written: ${target.shown} has just changed. Read it again.`);
      }
      const isNewSensitiveFile = !before && pathRulesOf(context.scope).withheld(path);
      if (isNewSensitiveFile) context.sandboxes.leaveUnmasked(context.scope, path);
    },
  };
}

/** Plans a move, or without `to` a removal. Both are atomic, so no content has to be stored for recovery. */
export function planMoveOrRemoval(
  { real, shown }: FileTarget,
  to: FileTarget | undefined,
  result: Result,
  { changes, scope }: ToolContext,
  act: () => void,
): FilePlan {
  if (!lstatSync(real, { throwIfNoEntry: false })) throw notFound({ real, shown });
  return {
    files: [{ path: real, before: "", after: "" }],
    expected: { ...result, seen: [...result.seen, { path: real, hash: "" }] },
    async apply(): Promise<void> {
      const operation: FileOperation = to
        ? { access: "move", path: real, to: to.real }
        : { access: "remove", path: real };
      await changes.recordBefore(scope, operation);
      act();
      syncDirectory(dirname(real));
    },
  };
}
