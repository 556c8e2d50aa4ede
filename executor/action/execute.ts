// Carries out one call, from checking its grant to its result. A read runs at once, and an effect through the journal.

import { reportBug } from "../../proto/domain/bugs.ts";
import type { ExecuteRequest } from "../../proto/gen/qi/v1/executor.ts";
import { type PreparedCall, type Resource, type Result, Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isProgrammingError, required } from "../../proto/sys/errors.ts";
import { isWithin, sessionDirectory } from "../../proto/sys/paths.ts";
import { Artifacts } from "../base/artifacts.ts";
import { logIfBug } from "../base/bugs.ts";
import { resultOfError } from "../base/error-result.ts";
import { startsPrograms } from "../base/programs.ts";
import { completedResult } from "../base/results.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { readBranch } from "../files/workspace-state.ts";
import { Masker } from "../process/masker.ts";
import { OutputSpool } from "../process/spool.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { ExecutorDeps } from "./deps.ts";
import type { StagedEffect } from "./effects.ts";
import { invalidGrantError } from "./grant.ts";
import { type CallToRun, prepareCall } from "./prepare.ts";
import { spoolPathOf } from "./recover.ts";
import { stageCall, stageFailure } from "./stage.ts";

type OnOutput = ToolContext["onOutput"];

const RUNS_GIT = /\b(git|gh)\b/;

interface GrantedRequest extends CallToRun {
  request: ExecuteRequest;
  sandbox: Sandbox;
  preview: OnOutput;
}

export async function executeCall(
  deps: ExecutorDeps,
  request: ExecuteRequest,
  preview: OnOutput,
  callerSignal: AbortSignal,
): Promise<Result> {
  const { action, trace, scope } = request;
  const session = required(scope?.session, "session");
  // `prepared` is the call as the broker sees it, and `declared` has the tool's function that carries it out.
  // The call is prepared again to detect a path that resolves differently since the broker's decision (TOCTOU).
  const { prepared, declared, sandbox, digest } = await deps.grants.check(request, () => prepareAgain(request, deps));
  const granted = { request, prepared, declared, sandbox, preview };
  if (prepared.capability === "read") return (await stageRead(deps, granted, callerSignal).catch(stageBug)).act();
  return deps.effects.execute({ session, action }, digest, trace, (signal) =>
    stageEffect(deps, granted, signal).catch(stageBug),
  );
}

/**
 * Does a dry run of a file tool's call, so that the user can see its diff before approving it. There is no grant yet,
 * so the result is empty if the call touches a file that needs one, or if the tool is not a file tool.
 */
export async function rehearseCall(deps: ExecutorDeps, request: ExecuteRequest, signal: AbortSignal): Promise<Result> {
  const { prepared, declared } = prepareAgain(request, deps);
  const { withheld, unreadable } = pathRulesOf(required(request.scope, "scope"));
  const needsGrant = ({ name, area }: Resource): boolean =>
    area !== "temporary" && (!isWithin(prepared.workspace, name) || withheld(name) || unreadable(name));
  const isFileTool = "plan" in declared;
  if (!isFileTool || prepared.resources.some(needsGrant)) return completedResult("");
  const context = await makeContext(deps, request, prepared, Sandbox.create());
  const { expected } = await stageCall(declared, { ...context, signal, onOutput: (): void => {} });
  return expected ?? completedResult("");
}

async function stageRead(deps: ExecutorDeps, granted: GrantedRequest, signal: AbortSignal): Promise<StagedEffect> {
  const { request, prepared, declared, sandbox, preview } = granted;
  const context = await makeContext(deps, request, prepared, sandbox);
  const masker = new Masker(context.secrets.possibleSecrets, preview);
  return stageCall(declared, { ...context, signal, onOutput: masker.add });
}

async function stageEffect(deps: ExecutorDeps, granted: GrantedRequest, signal: AbortSignal): Promise<StagedEffect> {
  const { home, changes, tasks } = deps;
  const { request, prepared, declared, sandbox, preview } = granted;
  const scope = required(request.scope, "scope");
  const session = required(scope.session, "session");
  if (declared.stopsTasks) await tasks.stopWriters(session, declared.stopsTasks);
  // Changes are recorded for undo whenever the call can write. `host` means no sandbox. What has been delivered is not
  // undone.
  const canWrite = (sandbox.writable || sandbox.kind === "host") && prepared.capability !== "deliver";
  const isRecorded = canWrite && !scope.unrecorded;
  // The recorder needs the sandbox's kind only if the call starts processes. File tools report their own writes.
  const processSandboxKind = startsPrograms(prepared) ? sandbox.kind : undefined;
  try {
    const onProgress = (text: string): void => preview(Buffer.from(`${text}\n`));
    if (isRecorded) await changes.prepare(scope, processSandboxKind, { signal, onProgress });
  } catch (error) {
    return stageFailure(resultOfError(error));
  }
  const context = await makeContext(deps, request, prepared, sandbox);
  // The spool is a file with the output so far, which recovery reads after a crash.
  const spool = new OutputSpool(spoolPathOf(home, session), request.action);
  const masker = new Masker(context.secrets.possibleSecrets, (chunk) => {
    spool.add(chunk);
    preview(chunk);
  });
  const staged = await stageCall(declared, { ...context, signal, onOutput: masker.add });
  const act = (): Promise<Result> =>
    isRecorded ? changes.record(scope, processSandboxKind, staged.act) : staged.act();
  // An undo (`restore`) or a git command reports the branch that it leaves checked out. A switch of branch during any
  // other call is told to the model, since it is most likely the user's.
  const maySwitchBranch = prepared.tool === "restore" || (startsPrograms(prepared) && RUNS_GIT.test(prepared.summary));
  const withBranch = (result: Result): Result =>
    maySwitchBranch ? { ...result, branch: readBranch(home, scope) } : result;
  return {
    ...staged,
    act: () =>
      act()
        .then(withBranch)
        .finally(() => spool.close()),
  };
}

/** Turns a programming error during staging into the call's failed result. Any other error fails the RPC. */
function stageBug(error: unknown): StagedEffect {
  if (!isProgrammingError(error)) throw error;
  return stageFailure(reportBug(error));
}

async function makeContext(
  deps: ExecutorDeps,
  request: ExecuteRequest,
  prepared: PreparedCall,
  sandbox: Sandbox,
): Promise<Omit<ToolContext, "signal" | "onOutput">> {
  const { home, sandboxes, changes, tasks, servers } = deps;
  // For a hook, `subject` is the JSON that it gets on its standard input.
  const { action, subject, toldInstructions, delivery } = request;
  const scope = { ...required(request.scope, "scope"), home };
  const secrets = await deps.secrets.forCall(scope, prepared);
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")), secrets.possibleSecrets);
  const seen = new Map(request.seen.map(({ path, hash }) => [path, hash]));
  const versions = changes.versions(scope);
  return {
    scope,
    sandbox,
    sandboxes,
    changes,
    versions,
    tasks,
    servers,
    artifacts,
    secrets,
    seen,
    toldInstructions,
    home,
    action,
    subject,
    delivery,
  };
}

/** If the call can no longer be prepared, its grant is treated as invalid, and nothing runs. */
function prepareAgain({ call, scope }: ExecuteRequest, deps: ExecutorDeps): CallToRun {
  try {
    return prepareCall(required(call, "call"), required(scope, "scope"), deps);
  } catch (error) {
    logIfBug(error);
    throw invalidGrantError("is for a call that can no longer be made");
  }
}
