// One granted call, from checking its grant to its result.
import { join } from "node:path";
import { digestOf, policyDigest } from "../../proto/domain/digests.ts";
import { failureResult } from "../../proto/domain/results.ts";
import type { ExecuteRequest, Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import { type PreparedCall, type Result, Sandbox, type SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin, sessionDirectory } from "../../proto/sys/paths.ts";
import { Artifacts } from "../base/artifacts.ts";
import { startsPrograms } from "../base/programs.ts";
import { resultOf, ToolFailure } from "../base/results.ts";
import type { Changes } from "../changes/changes.ts";
import { inspectFile } from "../files/files.ts";
import { guardOf } from "../files/sensitive.ts";
import type { Servers } from "../mcp/servers.ts";
import { Masker, readSpool, Spool } from "../process/output.ts";
import type { Tasks } from "../process/tasks/tasks.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { type Context, completed, type Declared } from "../tools/tool.ts";
import type { Effects, Staged } from "./effects.ts";
import { type grantChecker, staleGrant } from "./grant.ts";
import { prepare } from "./prepare.ts";

export interface ExecutorDeps {
  home: string;
  checkGrant: ReturnType<typeof grantChecker>;
  effects: Effects;
  sandboxes: Sandboxes;
  secrets: Secrets;
  changes: Changes;
  tasks: Tasks;
  servers: Servers;
}

const UNKNOWN =
  "Qi was interrupted while this ran. It may have run in part, in full or not at all. Do not repeat it unless the user says so.";

export async function perform(
  deps: ExecutorDeps,
  request: ExecuteRequest,
  preview: Context["onOutput"],
  caller: AbortSignal,
): Promise<Result> {
  const { home, checkGrant, effects, changes } = deps;
  const { action, trace } = request;
  const scope = required(request.scope, "scope");
  const session = required(scope.session, "session");
  const claims = await checkGrant(request.grant, session.id, action);
  // Preparing again shows whether a path still leads where it did when the broker judged it.
  const { prepared, declared } = reprepare(request, deps);
  if (digestOf(prepared) !== claims.digest) throw staleGrant("is for another call");
  const sandbox = required(claims.sandbox, "sandbox");
  if (policyDigest(scope.policy) !== sandbox.policyDigest) throw staleGrant("is for another policy");
  if (prepared.capability === "read") {
    const context = await contextOf(deps, request, prepared, sandbox);
    const masker = new Masker(context.secrets.suspected, preview);
    const staged = await stage(declared, { ...context, signal: caller, onOutput: masker.add });
    return staged.act();
  }

  return effects.execute({ session, action }, claims.digest, trace, async (signal) => {
    if (declared.stopsTasks) await deps.tasks.stopWriters(session, declared.stopsTasks);
    const isRecorded = (sandbox.writable || sandbox.kind === "host") && !scope.unrecorded;
    const programs = startsPrograms(prepared) ? sandbox.kind : undefined;
    try {
      if (isRecorded)
        await changes.prepare(scope, programs, { signal, onProgress: (text) => preview(Buffer.from(`${text}\n`)) });
    } catch (error) {
      const expected = resultOf(error);
      return { expected, act: async () => expected };
    }
    const context = await contextOf(deps, request, prepared, sandbox);
    const spool = new Spool(spoolPath(home, session), action);
    const masker = new Masker(context.secrets.suspected, (chunk) => {
      spool.add(chunk);
      preview(chunk);
    });
    const staged = await stage(declared, { ...context, signal, onOutput: masker.add });
    return {
      ...staged,
      act: () => (isRecorded ? changes.record(scope, programs, staged.act) : staged.act()).finally(() => spool.close()),
    };
  });
}

/** It has no grant, so it looks only at what every Run may read. For any other call it has nothing to show. */
export async function rehearse(deps: ExecutorDeps, request: ExecuteRequest, signal: AbortSignal): Promise<Result> {
  const { prepared, declared } = reprepare(request, deps);
  const { withheld, unreadable } = guardOf(required(request.scope, "scope"));
  const closed = prepared.resources.some(
    ({ name, area }) =>
      area !== "temporary" && (!isWithin(prepared.workspace, name) || withheld(name) || unreadable(name)),
  );
  if (closed || !("plan" in declared)) return completed("");
  const context = await contextOf(deps, request, prepared, Sandbox.create());
  return (await stage(declared, { ...context, signal, onOutput: (): void => {} })).expected ?? completed("");
}

async function contextOf(
  deps: ExecutorDeps,
  request: ExecuteRequest,
  prepared: PreparedCall,
  sandbox: Sandbox,
): Promise<Omit<Context, "signal" | "onOutput">> {
  const { home, sandboxes, changes, tasks, servers } = deps;
  const scope = { ...required(request.scope, "scope"), home };
  const secrets = await deps.secrets.forCall(scope, prepared);
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")), secrets.suspected);
  const seen = new Map(request.seen.map(({ path, hash }) => [path, hash]));
  return {
    scope,
    sandbox,
    sandboxes,
    changes,
    versions: changes.versions(scope),
    tasks,
    servers,
    artifacts,
    secrets,
    seen,
    home,
    subject: request.subject,
  };
}

/** What can be known of an effect whose executor died. */
export async function inspect(
  { home, secrets, changes }: ExecutorDeps,
  scope: Scope,
  { action, intent }: Effect,
): Promise<Result> {
  if (!intent?.expected) {
    const output = secrets.maskVendorTokens(readSpool(spoolPath(home, required(scope.session, "session")), action));
    return failureResult(
      "indeterminate",
      "EXECUTOR_LOST",
      output ? `${UNKNOWN}\nIts output so far:\n${output}` : UNKNOWN,
    );
  }
  for (const file of intent.files) {
    const mend = async (write: () => void): Promise<void> => {
      const { outcome, code, output } = await changes.record(scope, undefined, async () => {
        await changes.before(scope, { access: "write", path: file.path });
        write();
        return completed("");
      });
      if (outcome !== "completed") throw new ToolFailure(code, output);
    };
    const failure = await inspectFile(file, changes.versions(scope), mend);
    if (failure) return failure;
  }
  return intent.expected;
}

function spoolPath(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "output-so-far");
}

function reprepare({ call, scope }: ExecuteRequest, deps: ExecutorDeps): ReturnType<typeof prepare> {
  try {
    return prepare(required(call, "call"), required(scope, "scope"), deps);
  } catch {
    throw staleGrant("is for a call that can no longer be made");
  }
}

/** Every result is masked here, before the journal has it. */
async function stage(declared: Declared, context: Context): Promise<Staged> {
  const masked = (result: Result): Promise<Result> => context.secrets.maskResult(result);
  const failure = (error: unknown): Promise<Result> => masked(resultOf(error));
  if ("run" in declared)
    return {
      expected: declared.interrupted,
      act: () => Promise.resolve(context).then(declared.run).then(masked, failure),
    };
  try {
    const plan = declared.plan(context);
    const expected = await masked(plan.expected);
    return {
      files: plan.files,
      expected,
      act: () =>
        Promise.resolve()
          .then(plan.apply)
          .then(() => expected, failure),
    };
  } catch (error) {
    const expected = await failure(error);
    return { expected, act: async () => expected };
  }
}
