// Wires up the executor's components, and maps each RPC to them.

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import type {
  Attached,
  ChildWork,
  Description,
  ExecutorServiceImplementation,
  KeptEnvironment,
  Overview,
  ProbeReport,
  Progress,
  ReviewTarget,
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
  type ToolCall,
  type WorkspaceDiff,
} from "../proto/gen/qi/v1/types.ts";
import { connect } from "../proto/rpc/connect.ts";
import type { ServiceMethods } from "../proto/rpc/serve.ts";
import { answerEach, poolStreams, withWholeMessages } from "../proto/rpc/streams.ts";
import { traced } from "../proto/rpc/trace.ts";
import { required } from "../proto/sys/errors.ts";
import { sessionDirectory, statePath } from "../proto/sys/paths.ts";
import { removeTree } from "../proto/sys/remove.ts";
import { runProgram } from "./action/codeact.ts";
import type { ExecutorDeps } from "./action/deps.ts";
import { describeRun } from "./action/describe.ts";
import { Effects } from "./action/effects.ts";
import { executeCall, rehearseCall } from "./action/execute.ts";
import { GrantChecker } from "./action/grant.ts";
import { answerPrepare } from "./action/prepare.ts";
import { inspectInterrupted } from "./action/recover.ts";
import { Artifacts } from "./base/artifacts.ts";
import { KeyedQueue } from "./base/keyed-queue.ts";
import { Changes } from "./changes/changes.ts";
import { collectChildWork } from "./changes/worktree/collect.ts";
import { openWorktree, refreshWorktree, removeWorktree } from "./changes/worktree/worktrees.ts";
import { sendNotice } from "./delivery/notices.ts";
import { planDelivery } from "./delivery/plan.ts";
import { findReviewTarget } from "./files/git/review-target.ts";
import { getOverview } from "./files/overview.ts";
import { stampFiles } from "./files/stamp.ts";
import { WorkspaceIdentities } from "./files/workspace-state.ts";
import { serverManagementRpcs } from "./mcp/manage.ts";
import { McpServers } from "./mcp/servers.ts";
import { prepareAttachment } from "./media/attachments.ts";
import { runProbes } from "./process/probes/probes.ts";
import { loadEnvironment, storeEnvironment } from "./process/stored-environment.ts";
import { Tasks } from "./process/tasks/tasks.ts";
import { clearLeftovers } from "./sandbox/crash-cleanup.ts";
import { Sandboxes } from "./sandbox/sandboxes.ts";
import { Secrets } from "./secrets/secrets.ts";
import type { ToolContext } from "./tools/tool.ts";

const PREVIEW_EVERY_MS = 100;
const PREVIEW_BYTES = 1024;

type Rpcs<Name extends keyof ExecutorServiceImplementation> = Pick<ExecutorServiceImplementation, Name>;

export function executorService(home: string): ServiceMethods<ExecutorServiceImplementation> {
  const deps = makeDeps(home);
  const { effects, tasks, sandboxes, servers } = deps;
  void emptyTrash(home);
  return {
    ...callRpcs(deps),
    ...changeRpcs(deps),
    ...worktreeRpcs(deps),
    ...artifactRpcs(home),
    ...serverManagementRpcs(servers),
    describe: (request): Promise<Description> => describeRun(deps, request),
    getOverview: (request): Promise<Overview> => getOverview(deps.home, request),
    findReviewTarget: (request): Promise<ReviewTarget> => findReviewTarget(home, request),
    describeView: (scope): Promise<ViewReport> => sandboxes.describeView(scope),
    runProbes: (scope): Promise<ProbeReport> => runProbes(home, sandboxes, scope),
    // A stamp is a summary of the watched files' state, which a watcher compares between polls.
    async stamp(request): Promise<Stamped> {
      const scope = request.withoutChangesOf;
      const assumed = scope && (await deps.changes.call(scope, "listEarlierStates", [scope]));
      return { stamp: await stampFiles(request, assumed) };
    },
    async release(session): Promise<Empty> {
      tasks.release(session);
      deps.workspaces.release(session);
      await releaseRun(deps, session);
      return {};
    },
    async closeSandbox(session): Promise<Empty> {
      await sandboxes.closeIdle(session);
      return {};
    },
    listTasks: async (session): Promise<TaskList> => tasks.list(session),
    stopTasks: (request): Promise<TaskList> => tasks.stop(request),
    listTaskProjects: async (): Promise<TaskProjects> => ({ projects: tasks.listProjects() }),
    keepEnvironment: async (request): Promise<Empty> => storeEnvironment(home, request),
    getEnvironment: async (request): Promise<KeptEnvironment> => loadEnvironment(home, request),
    sendNotice: (request): Promise<Empty> => sendNotice(home, request),
    planDelivery: (request, { signal }): Promise<ToolCall> => planDelivery(home, request, signal),
    emptyTrash: (): Promise<Empty> => emptyTrash(home),
    currentWork: (): string[] => [...effects.listRunning(), ...tasks.listRunning(), ...servers.listOpen()],
  };
}

function makeDeps(home: string): ExecutorDeps {
  const grants = new GrantChecker(connect(home, "broker", BrokerDefinition));
  const journal = connect(home, "journal", withWholeMessages(JournalDefinition));
  const effects = new Effects({ begin: poolStreams(journal.begin), settle: poolStreams(journal.settle) });
  const tasks = new Tasks(home);
  const leftoversCleared = clearLeftovers(home);
  const changes = new Changes(home, leftoversCleared);
  const sandboxes = new Sandboxes(home, changes, leftoversCleared);
  const servers = new McpServers(home, sandboxes);
  const secrets = new Secrets(home, (scope, found) => changes.call(scope, "filterUsersTexts", [scope, found]));
  return { home, grants, effects, tasks, sandboxes, servers, secrets, changes, workspaces: new WorkspaceIdentities() };
}

function callRpcs(deps: ExecutorDeps): Rpcs<"prepare" | "execute" | "rehearse" | "cancel" | "recover" | "runProgram"> {
  return {
    prepare: answerEach((request) => traced(request.trace, "executor", "prepare", () => answerPrepare(request, deps))),
    async *execute(requests, { signal }): AsyncGenerator<Progress> {
      for await (const request of requests) {
        yield* withPreviews((preview) =>
          traced(request.trace, "executor", "execute", () => executeCall(deps, request, preview, signal)),
        );
      }
    },
    rehearse: (request, { signal }): Promise<Result> => rehearseCall(deps, request, signal),
    async cancel(key): Promise<Empty> {
      deps.effects.cancel(key);
      return {};
    },
    recover(request): Promise<Result> {
      const session = required(request.session, "session");
      const effect = required(request.effect, "effect");
      const inspect = (): Promise<Result> => inspectInterrupted(deps, required(request.scope, "scope"), effect);
      return deps.effects.recover({ session, action: effect.action }, inspect);
    },
    runProgram: (inputs, { signal }) => runProgram(deps, inputs, signal),
  };
}

function changeRpcs({
  home,
  changes,
  workspaces,
}: ExecutorDeps): Rpcs<
  "diffWorkspace" | "completeChanges" | "compare" | "shareRecordings" | "forgetRecordings" | "pruneRecordings"
> {
  return {
    async diffWorkspace(scope): Promise<WorkspaceDiff> {
      const diff = await changes.diffWorkspace(scope);
      // Taking the diff may have evicted old Runs' recordings to the trash.
      void emptyTrash(home);
      return { ...diff, workspaceGone: workspaces.isGone(scope) };
    },
    async completeChanges({ scope, verified }): Promise<Empty> {
      await changes.complete(required(scope, "scope"), verified);
      return {};
    },
    compare: ({ scope, diff, exact, ...subject }): Promise<Comparison> =>
      changes.compare(required(scope, "scope"), subject, { diff, exact }),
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
  };
}

function worktreeRpcs(deps: ExecutorDeps): Rpcs<"openWorktree" | "refreshWorktree" | "collect" | "removeWorktree"> {
  const { home, changes, secrets, tasks } = deps;
  // Operations on a worktree are serialised, since a copy for a crashed kernel may still run when its successor
  // retries.
  const queue = new KeyedQueue();
  return {
    async openWorktree(scope, { signal }): Promise<Empty> {
      await queue.run(directoryOf(home, scope.session), () => openWorktree(home, scope, changes, signal));
      return {};
    },
    async refreshWorktree(scope): Promise<Empty> {
      await refreshWorktree(scope, changes);
      return {};
    },
    collect: (request): Promise<ChildWork> =>
      queue.run(directoryOf(home, request.scope?.session), async () => {
        const scope = required(request.scope, "scope");
        const callSecrets = await secrets.forCall(scope, { tool: "", resources: [] });
        await releaseRun(deps, required(scope.session, "session"));
        return collectChildWork(home, request, changes, callSecrets);
      }),
    async removeWorktree(session): Promise<Empty> {
      await tasks.stop({ session, id: "" });
      await queue.run(directoryOf(home, session), () => removeWorktree(home, session));
      return {};
    },
  };
}

function artifactRpcs(home: string): Rpcs<"share" | "attach" | "loadImage"> {
  return {
    async share({ from, to, artifacts }): Promise<Empty> {
      new Artifacts(directoryOf(home, to)).copyFrom(new Artifacts(directoryOf(home, from)), artifacts);
      return {};
    },
    attach: (request): Promise<Attached> =>
      prepareAttachment(request, new Artifacts(directoryOf(home, request.session), request.secrets)),
    async loadImage({ session, image = Image.create() }): Promise<Image> {
      const bytes = new Artifacts(directoryOf(home, session)).get(image.prepared);
      return { ...image, base64: bytes?.toString("base64") ?? "" };
    },
  };
}

/** Releases all resources of a Session's Run, except its background tasks. */
async function releaseRun({ secrets, sandboxes, servers, changes }: ExecutorDeps, session: SessionRef): Promise<void> {
  secrets.release(session);
  await Promise.all([sandboxes.release(session), servers.release(session), changes.release(session)]);
}

async function emptyTrash(home: string): Promise<Empty> {
  const trash = statePath(home, "trash");
  for (const name of existsSync(trash) ? readdirSync(trash) : []) await removeTree(join(trash, name));
  return {};
}

function directoryOf(home: string, session: SessionRef | undefined): string {
  return sessionDirectory(home, required(session, "session"));
}

/** Yields the latest chunk of output every PREVIEW_EVERY_MS, and finally the result. Other chunks are dropped. */
async function* withPreviews(start: (onOutput: ToolContext["onOutput"]) => Promise<Result>): AsyncGenerator<Progress> {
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
