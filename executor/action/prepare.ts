// Validates a model's call, and describes it as something that the broker can judge.

import { holdsMask } from "../../proto/domain/secrets.ts";
import { checkArguments, describeCall, offerTools } from "../../proto/domain/tool.ts";
import type { Preparation, PrepareRequest, Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall, ToolCall, ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sessionDirectory } from "../../proto/sys/paths.ts";
import { Artifacts } from "../base/artifacts.ts";
import { resultOfError } from "../base/error-result.ts";
import { startsPrograms } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";
import { listSharedReachedBy, MAX_SHARED_DIRECTORIES } from "../sandbox/shared-dependencies.ts";
import { TOOLS } from "../tools/index.ts";
import type { DeclaredCall, ToolOffer } from "../tools/tool.ts";
import type { ExecutorDeps } from "./deps.ts";

export interface CallToRun {
  /** The call as the broker sees it. */
  prepared: PreparedCall;
  declared: DeclaredCall;
}

export function toolSpecs(offer: ToolOffer): ToolSpec[] {
  return offerTools(TOOLS, offer);
}

/** Answers the kernel's request to prepare a call, and starts on what the call will need while it is being decided. */
export async function answerPrepare(request: PrepareRequest, deps: ExecutorDeps): Promise<Preparation> {
  try {
    const scope = required(request.scope, "scope");
    const prepared = await prepareOnRealFiles(required(request.call, "call"), scope, deps);
    // The answer is sent in the next turn of the event loop, and the layout must not delay it.
    if (prepared.capability === "execute") setImmediate(() => setImmediate(() => deps.sandboxes.prefetch(scope)));
    if (prepared.capability !== "read") deps.changes.prefetch(scope, startsPrograms(prepared));
    return { answer: { $case: "prepared", value: prepared } };
  } catch (error) {
    return { answer: { $case: "refusal", value: resultOfError(error) } };
  }
}

/**
 * A file tool works outside any sandbox, so it needs real files where a worktree has only shared them. A link in the
 * copy may lead into another shared directory, so the call is then prepared again.
 */
async function prepareOnRealFiles(call: ToolCall, scope: Scope, deps: ExecutorDeps): Promise<PreparedCall> {
  for (let copies = 0; copies <= MAX_SHARED_DIRECTORIES; copies += 1) {
    const { prepared } = prepareCall(call, scope, deps);
    const reached = listSharedReachedBy(prepared, scope);
    if (reached.length === 0) return prepared;
    await deps.changes.unshare(scope, reached);
  }
  throw new Error("The worktree's shared directories could not be copied.");
}

/** Throws a ToolFailure for a call that cannot be made. */
export function prepareCall(
  call: ToolCall,
  scope: Scope,
  { home, servers }: Pick<ExecutorDeps, "home" | "servers">,
): CallToRun {
  const tool = TOOLS.find(({ name, internal }) => name === call.tool && (scope.allowsInternalTools || !internal));
  if (!tool) {
    throw new ToolFailure(
      "UNKNOWN_TOOL",
      `There is no tool ${JSON.stringify(call.tool)}. Use one of those you were offered.`,
    );
  }
  if ((tool.capability !== "read" || tool.inOrder) && holdsMask(call.arguments)) {
    throw new ToolFailure(
      "MASKED_TEXT",
      "Nothing ran: the call holds a [qi-secret:…] mask, which stands for a secret and is in no file. Use edit on the text around it.",
    );
  }
  const args = checkArguments(tool, call.arguments);
  if (typeof args === "string") throw new ToolFailure("INVALID_ARGUMENTS", args);
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")), scope.secrets);
  const declared = tool.declare(args, { ...scope, home }, { artifacts, servers });
  const prepared = describeCall(tool, call, scope.workspace, declared);
  return { prepared, declared };
}
