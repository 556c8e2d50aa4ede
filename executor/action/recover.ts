// Works out the result of an effect whose executor died while it ran.

import { join } from "node:path";
import { failureResult } from "../../proto/domain/results.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import type { Result, SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sessionDirectory } from "../../proto/sys/paths.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import type { Changes } from "../changes/changes.ts";
import type { FileOperation } from "../changes/operations.ts";
import { isUnstarted } from "../checks/unstarted.ts";
import { finishInterrupted } from "../files/edit/finish-interrupted.ts";
import { readSpool } from "../process/spool.ts";
import type { ExecutorDeps } from "./deps.ts";

const OUTCOME_UNKNOWN =
  "Qi was interrupted while this ran. It may have run in part, in full or not at all. Do not repeat it unless the user says so.";

export async function inspectInterrupted(
  { home, secrets, changes }: ExecutorDeps,
  scope: Scope,
  { action, intent }: Effect,
): Promise<Result> {
  if (isUnstarted({ home, session: scope.session }, action)) {
    return failureResult(
      "cancelled",
      "NOT_STARTED",
      "Not run: Qi was interrupted before the check began. Run it again.",
    );
  }
  // Only a call whose outcome can be determined, such as a file tool's, journals an expected result.
  if (!intent?.expected) {
    const spooled = readSpool(spoolPathOf(home, required(scope.session, "session")), action);
    // The spool is masked already, except for the tokens that are recognised by a vendor's format.
    const output = secrets.maskVendorTokens(spooled);
    const message = output ? `${OUTCOME_UNKNOWN}\nIts output so far:\n${output}` : OUTCOME_UNKNOWN;
    return failureResult("indeterminate", "EXECUTOR_LOST", message);
  }
  const failure = await finishInterrupted(intent.files, {
    workspace: scope.workspace,
    versions: changes.versions(scope),
    record: (operation, change) => recordChange(changes, scope, operation, change),
  });
  return failure ?? intent.expected;
}

async function recordChange(
  changes: Changes,
  scope: Scope,
  operation: FileOperation,
  change: () => void,
): Promise<void> {
  const { outcome, code, output } = await changes.record(scope, undefined, async () => {
    await changes.recordBefore(scope, operation);
    change();
    return completedResult("");
  });
  if (outcome !== "completed") throw new ToolFailure(code, output);
}

/** Returns the path of the spool file, which holds the output so far of the Session's running effect. */
export function spoolPathOf(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "output-so-far");
}
