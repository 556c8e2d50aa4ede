import { setTimeout as sleep } from "node:timers/promises";
import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import type {
  Description,
  ExecuteRequest,
  ExecutorServiceImplementation,
  Preparation,
  Progress,
} from "../proto/gen/qi/v1/executor.ts";
import { JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import type { Empty, Result, Survey } from "../proto/gen/qi/v1/types.ts";
import { connect } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { answerEach, pooled } from "../proto/runtime/line.ts";
import { sessionDirectory } from "../proto/runtime/paths.ts";
import { unmet } from "../proto/runtime/results.ts";
import { digestOf } from "../proto/runtime/signed.ts";
import { Artifacts } from "./artifacts.ts";
import { describe } from "./describe.ts";
import { Effects, type Staged } from "./effects.ts";
import { resultOf } from "./feedback.ts";
import { grantChecker, staleGrant } from "./grants.ts";
import { prepare } from "./prepare.ts";
import { Sandboxes } from "./sandbox/sandboxes.ts";
import type { Context, Declared } from "./tools/tool.ts";
import { inspectFile } from "./workspace/files.ts";
import { Snapshots } from "./workspace/snapshots.ts";

const PREVIEW_EVERY_MS = 100;
const PREVIEW_BYTES = 1024;
const UNKNOWN: Result = unmet(
  "indeterminate",
  "EXECUTOR_LOST",
  "Qi was interrupted while this ran. It may have run in part, in full or not at all. Do not repeat it unless the user says so.",
);

export function executorService(home: string): ExecutorServiceImplementation {
  const checkGrant = grantChecker(connect(home, "broker", BrokerDefinition));
  const journal = connect(home, "journal", JournalDefinition);
  const effects = new Effects({ begin: pooled(journal.begin), settle: pooled(journal.settle) });
  const sandboxes = new Sandboxes(home);
  const snapshots = new Snapshots(home);

  async function perform(request: ExecuteRequest, onOutput: Context["onOutput"], caller: AbortSignal): Promise<Result> {
    const scope = required(request.scope, "scope");
    const session = required(scope.session, "session");
    const claims = await checkGrant(request.grant, session.id, request.action);
    // Preparing again shows whether a path still leads where it did when the broker judged it.
    const { prepared, declared } = reprepare(request);
    if (digestOf(prepared) !== claims.digest) throw staleGrant("is for another call");
    const sandbox = required(claims.sandbox, "sandbox");
    const artifacts = new Artifacts(sessionDirectory(home, session));
    const seen = new Map(request.seen.map(({ path, hash }) => [path, hash]));
    const context = { scope, sandbox, sandboxes, artifacts, seen, onOutput };
    if (prepared.capability === "read") return (await stage(declared, { ...context, signal: caller })).act();
    return effects.execute({ session, action: request.action }, claims.digest, async (signal) => {
      if (sandbox.writable || sandbox.kind === "host") await snapshots.markBefore(scope);
      return stage(declared, { ...context, signal });
    });
  }

  return {
    describe: (request): Promise<Description> => describe(home, request),
    prepare: answerEach(({ call, scope }): Preparation => {
      try {
        return {
          answer: { $case: "prepared", value: prepare(required(call, "call"), required(scope, "scope")).prepared },
        };
      } catch (error) {
        return { answer: { $case: "refusal", value: resultOf(error) } };
      }
    }),
    async *execute(requests, { signal }): AsyncGenerator<Progress> {
      for await (const request of requests) yield* withPreviews((onOutput) => perform(request, onOutput, signal));
    },
    async cancel(key): Promise<Empty> {
      effects.cancel(key);
      return {};
    },
    recover({ session, effect }): Promise<Result> {
      const { action, intent } = required(effect, "effect");
      const artifacts = new Artifacts(sessionDirectory(home, required(session, "session")));
      return effects.recover({ session, action }, () => {
        if (!intent?.expected) return UNKNOWN;
        return intent.file ? inspectFile(intent.file, intent.expected, artifacts) : intent.expected;
      });
    },
    takeSurvey: (scope): Promise<Survey> => snapshots.survey(scope),
    async release(session): Promise<Empty> {
      await sandboxes.release(session);
      return {};
    },
  };
}

function reprepare({ call, scope }: ExecuteRequest): ReturnType<typeof prepare> {
  try {
    return prepare(required(call, "call"), required(scope, "scope"));
  } catch {
    throw staleGrant("is for a call that can no longer be made");
  }
}

async function stage(declared: Declared, context: Context): Promise<Staged> {
  if ("run" in declared) return { act: () => declared.run(context).catch(resultOf) };
  try {
    const { file, expected, apply } = declared.plan(context);
    return {
      file,
      expected,
      act: () =>
        Promise.resolve()
          .then(apply)
          .then(() => expected, resultOf),
    };
  } catch (error) {
    const expected = resultOf(error);
    return { expected, act: async () => expected };
  }
}

/** Streams the latest output now and then, and at last the result. What came between is dropped. */
async function* withPreviews(start: (onOutput: Context["onOutput"]) => Promise<Result>): AsyncGenerator<Progress> {
  let latest: Buffer | undefined;
  const result = start((chunk) => {
    latest = chunk;
  });
  for (;;) {
    const value = await Promise.race([result, sleep(PREVIEW_EVERY_MS)]);
    if (value) return yield { news: { $case: "result", value } };
    const text = latest?.subarray(-PREVIEW_BYTES).toString();
    latest = undefined;
    if (text) yield { news: { $case: "output", value: text } };
  }
}
