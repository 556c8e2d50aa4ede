import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import type {
  Attached,
  Delivery,
  Description,
  ExecutorServiceImplementation,
  KeptEnvironment,
  Preparation,
  PrepareRequest,
  Progress,
  Stamped,
  TaskList,
  TaskProjects,
  ViewReport,
} from "../proto/gen/qi/v1/executor.ts";
import { JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import {
  type Comparison,
  type Empty,
  Image,
  type Result,
  type SessionRef,
  type WorkspaceDiff,
} from "../proto/gen/qi/v1/types.ts";
import { connect } from "../proto/rpc/connect.ts";
import type { Served } from "../proto/rpc/serve.ts";
import { answerEach, poolStreams, withWholeMessages } from "../proto/rpc/streams.ts";
import { traced } from "../proto/rpc/trace.ts";
import { required } from "../proto/sys/errors.ts";
import { sessionDirectory, statePath } from "../proto/sys/paths.ts";
import { removeTree } from "../proto/sys/remove.ts";
import { runProgram } from "./action/codeact.ts";
import { describe } from "./action/describe.ts";
import { Effects } from "./action/effects.ts";
import { type ExecutorDeps, inspect, perform, rehearse } from "./action/execute.ts";
import { grantChecker } from "./action/grant.ts";
import { prepare } from "./action/prepare.ts";
import { Artifacts } from "./base/artifacts.ts";
import { startsPrograms } from "./base/programs.ts";
import { Turns } from "./base/queues.ts";
import { resultOf } from "./base/results.ts";
import { Changes } from "./changes/changes.ts";
import { collect } from "./changes/worktree/collect.ts";
import { reachedBy } from "./changes/worktree/shared.ts";
import { openWorktree, refreshWorktree, removeWorktree } from "./changes/worktree/worktrees.ts";
import { stamp } from "./files/stamp.ts";
import { managing } from "./mcp/manage.ts";
import { Servers } from "./mcp/servers.ts";
import { attach } from "./media/attachments.ts";
import { keepEnvironment, keptEnvironment } from "./process/stored-environment.ts";
import { Tasks } from "./process/tasks/tasks.ts";
import { clearLeftovers } from "./sandbox/leftovers.ts";
import { Sandboxes } from "./sandbox/sandboxes.ts";
import { Secrets } from "./secrets/secrets.ts";
import type { Context } from "./tools/tool.ts";

const PREVIEW_EVERY_MS = 100;
const PREVIEW_BYTES = 1024;

export function executorService(home: string): Served<ExecutorServiceImplementation> {
  const checkGrant = grantChecker(connect(home, "broker", BrokerDefinition));
  const journal = connect(home, "journal", withWholeMessages(JournalDefinition));
  const effects = new Effects({ begin: poolStreams(journal.begin), settle: poolStreams(journal.settle) });
  const tasks = new Tasks(home);
  const leftoversCleared = clearLeftovers(home);
  const changes = new Changes(home, leftoversCleared);
  const sandboxes = new Sandboxes(home, changes, leftoversCleared);
  const servers = new Servers(home, sandboxes);
  const secrets = new Secrets(home);
  const deps = { home, checkGrant, effects, tasks, sandboxes, servers, secrets, changes };
  const directory = (session: SessionRef | undefined): string => sessionDirectory(home, required(session, "session"));
  // A copy that a lost kernel asked for may still be under way when the next one asks.
  const worktrees = new Turns();
  const release = (session: SessionRef): Promise<unknown> => {
    secrets.release(session);
    return Promise.all([sandboxes.release(session), servers.release(session), changes.release(session)]);
  };
  const emptyTrash = async (): Promise<Empty> => {
    const trash = statePath(home, "trash");
    for (const name of existsSync(trash) ? readdirSync(trash) : []) await removeTree(join(trash, name));
    return {};
  };
  void emptyTrash();

  return {
    describe: (request): Promise<Description> => describe(deps, request),
    describeView: (scope): Promise<ViewReport> => sandboxes.describeView(scope),
    prepare: answerEach((request) => traced(request.trace, "executor", "prepare", () => preparation(request, deps))),
    async *execute(requests, { signal }): AsyncGenerator<Progress> {
      for await (const request of requests) {
        yield* withPreviews((preview) =>
          traced(request.trace, "executor", "execute", () => perform(deps, request, preview, signal)),
        );
      }
    },
    rehearse: (request, { signal }): Promise<Result> => rehearse(deps, request, signal),
    async cancel(key): Promise<Empty> {
      effects.cancel(key);
      return {};
    },
    recover(request): Promise<Result> {
      const [session, effect] = [required(request.session, "session"), required(request.effect, "effect")];
      return effects.recover({ session, action: effect.action }, () =>
        inspect(deps, required(request.scope, "scope"), effect),
      );
    },
    diffWorkspace: (scope): Promise<WorkspaceDiff> =>
      changes.workspaceDiff(scope).finally(() => {
        // Runs that have aged out are in the trash.
        void emptyTrash();
      }),
    compare: ({ scope, diff, ...subject }): Promise<Comparison> =>
      changes.compare(required(scope, "scope"), subject, diff),
    async openWorktree(scope, { signal }): Promise<Empty> {
      await worktrees.take(directory(scope.session), () => openWorktree(home, scope, changes, signal));
      return {};
    },
    async refreshWorktree(scope): Promise<Empty> {
      await refreshWorktree(scope, changes);
      return {};
    },
    collect: (request): Promise<Delivery> =>
      worktrees.take(directory(request.scope?.session), async () => {
        const scope = required(request.scope, "scope");
        const masks = await secrets.forCall(scope, { tool: "", resources: [] });
        await release(required(scope.session, "session"));
        return collect(home, request, changes, masks);
      }),
    async share({ from, to, artifacts }): Promise<Empty> {
      new Artifacts(directory(to)).copy(new Artifacts(directory(from)), artifacts);
      return {};
    },
    async shareRecordings({ from, to }): Promise<Empty> {
      await changes.maintain("share", [required(from, "from"), required(to, "to")]);
      return {};
    },
    async forgetRecordings(session): Promise<Empty> {
      await changes.maintain("forget", [session]);
      return {};
    },
    async pruneRecordings(): Promise<Empty> {
      await changes.maintain("prune", []);
      return {};
    },
    stamp: async (request): Promise<Stamped> => ({ stamp: await stamp(request) }),
    attach: (request): Promise<Attached> => attach(request, new Artifacts(directory(request.session), request.secrets)),
    async loadImage({ session, image = Image.create() }): Promise<Image> {
      return { ...image, base64: new Artifacts(directory(session)).get(image.prepared)?.toString("base64") ?? "" };
    },
    async removeWorktree(session): Promise<Empty> {
      await tasks.stop({ session, id: "" });
      await worktrees.take(directory(session), () => removeWorktree(home, session));
      return {};
    },
    async release(session): Promise<Empty> {
      tasks.release(session);
      await release(session);
      return {};
    },
    listTasks: async (session): Promise<TaskList> => tasks.list(session),
    stopTasks: (request): Promise<TaskList> => tasks.stop(request),
    listTaskProjects: async (): Promise<TaskProjects> => ({ projects: tasks.projects() }),
    keepEnvironment: async (request): Promise<Empty> => keepEnvironment(home, request),
    getEnvironment: async (request): Promise<KeptEnvironment> => keptEnvironment(home, request),
    emptyTrash,
    runProgram: (inputs, { signal }) => runProgram(deps, inputs, signal),
    ...managing(servers),
    currentWork: (): string[] => [...effects.names(), ...tasks.names(), ...servers.names()],
  };
}

async function preparation(request: PrepareRequest, deps: ExecutorDeps): Promise<Preparation> {
  const { call, scope } = request;
  try {
    const { prepared } = prepare(required(call, "call"), required(scope, "scope"), deps);
    // A file tool works outside any sandbox, so it needs real files where the worktree has only shared them.
    const reached = scope ? reachedBy(prepared, scope) : [];
    if (scope && reached.length > 0)
      return await deps.changes.unshare(scope, reached).then(() => preparation(request, deps));
    // An answer leaves in the turn after it is made.
    if (scope && prepared.capability === "execute")
      setImmediate(() => setImmediate(() => deps.sandboxes.foresee(scope)));
    if (scope && prepared.capability !== "read") deps.changes.prefetch(scope, startsPrograms(prepared));
    return { answer: { $case: "prepared", value: prepared } };
  } catch (error) {
    return { answer: { $case: "refusal", value: resultOf(error) } };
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
    if (value) return yield { update: { $case: "result", value } };
    const text = latest?.subarray(-PREVIEW_BYTES).toString();
    latest = undefined;
    if (text) yield { update: { $case: "output", value: text } };
  }
}
