import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import type {
  Attached,
  Delivery,
  Description,
  ExecutorServiceImplementation,
  Harvested,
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
  type Survey,
} from "../proto/gen/qi/v1/types.ts";
import { connect } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { answerEach, pooled, withWholeMessages } from "../proto/runtime/line.ts";
import { sessionDirectory, statePath } from "../proto/runtime/paths.ts";
import { removeTree } from "../proto/runtime/remove.ts";
import type { Served } from "../proto/runtime/serve.ts";
import { traced } from "../proto/runtime/trace.ts";
import { Artifacts } from "./artifacts.ts";
import { describe } from "./describe.ts";
import { Effects } from "./effects.ts";
import { keepEnvironment, keptEnvironment } from "./environments.ts";
import { resultOf } from "./feedback.ts";
import { grantChecker } from "./grants.ts";
import { managing } from "./mcp/manage.ts";
import { Servers } from "./mcp/servers.ts";
import { attach } from "./media/attachments.ts";
import { inspect, perform, rehearse, type Workshop } from "./perform.ts";
import { prepare } from "./prepare.ts";
import { runProgram } from "./program.ts";
import { Sandboxes } from "./sandbox/sandboxes.ts";
import { Secrets } from "./secrets/secrets.ts";
import { Tasks } from "./tasks/tasks.ts";
import type { Context } from "./tools/tool.ts";
import { Turns } from "./turns.ts";
import { collect } from "./workspace/deliveries.ts";
import { compare } from "./workspace/reversal.ts";
import { Snapshots } from "./workspace/snapshots.ts";
import { stamp } from "./workspace/stamp.ts";
import { harvest, openWorktree, refreshWorktree, removeWorktree } from "./workspace/worktree.ts";

const PREVIEW_EVERY_MS = 100;
const PREVIEW_BYTES = 1024;

export function executorService(home: string): Served<ExecutorServiceImplementation> {
  const checkGrant = grantChecker(connect(home, "broker", BrokerDefinition));
  const journal = connect(home, "journal", withWholeMessages(JournalDefinition));
  const effects = new Effects({ begin: pooled(journal.begin), settle: pooled(journal.settle) });
  const tasks = new Tasks(home);
  const sandboxes = new Sandboxes(home);
  const servers = new Servers(home, sandboxes);
  const secrets = new Secrets(home);
  const workshop = { home, checkGrant, effects, tasks, sandboxes, servers, secrets, snapshots: new Snapshots(home) };
  const directory = (session: SessionRef | undefined): string => sessionDirectory(home, required(session, "session"));
  // A copy that a lost kernel asked for may still be under way when the next one asks.
  const worktrees = new Turns();
  const release = (session: SessionRef): Promise<unknown> => {
    secrets.release(session);
    return Promise.all([sandboxes.release(session), servers.release(session)]);
  };
  const emptyTrash = async (): Promise<Empty> => {
    const trash = statePath(home, "trash");
    for (const name of existsSync(trash) ? readdirSync(trash) : []) await removeTree(join(trash, name));
    return {};
  };
  void emptyTrash();

  return {
    describe: (request): Promise<Description> => describe(workshop, request),
    describeView: (scope): Promise<ViewReport> => sandboxes.describeView(scope),
    prepare: answerEach((request) =>
      traced(request.trace, "executor", "prepare", () => preparation(request, workshop)),
    ),
    async *execute(requests, { signal }): AsyncGenerator<Progress> {
      for await (const request of requests) {
        yield* withPreviews((preview) =>
          traced(request.trace, "executor", "execute", () => perform(workshop, request, preview, signal)),
        );
      }
    },
    rehearse: (request, { signal }): Promise<Result> => rehearse(workshop, request, signal),
    async cancel(key): Promise<Empty> {
      effects.cancel(key);
      return {};
    },
    recover(request): Promise<Result> {
      const [session, effect] = [required(request.session, "session"), required(request.effect, "effect")];
      return effects.recover({ session, action: effect.action }, () => inspect(workshop, session, effect));
    },
    takeSurvey: (scope): Promise<Survey> =>
      workshop.snapshots.survey(scope, tasks.writersOf(scope.workspace).length > 0),
    compare: async (request): Promise<Comparison> => compare(request, new Artifacts(directory(request.session))),
    async openWorktree(scope, { signal }): Promise<Empty> {
      await worktrees.take(directory(scope.session), () => openWorktree(home, scope, workshop.snapshots, signal));
      return {};
    },
    async refreshWorktree(scope): Promise<Empty> {
      refreshWorktree(scope);
      return {};
    },
    harvest: async (scope): Promise<Harvested> => ({
      manifest: await harvest(scope, workshop.snapshots, new Artifacts(directory(scope.session), scope.secrets)),
    }),
    collect: (request): Promise<Delivery> =>
      worktrees.take(directory(request.scope?.session), async () => {
        const scope = required(request.scope, "scope");
        const masks = await secrets.forCall(scope, { tool: "", resources: [] });
        await release(required(scope.session, "session"));
        return collect(home, request, workshop.snapshots, masks);
      }),
    async share({ from, to, artifacts }): Promise<Empty> {
      await new Artifacts(directory(to)).copy(new Artifacts(directory(from)), artifacts);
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
    runProgram: (inputs, { signal }) => runProgram(workshop, inputs, signal),
    ...managing(servers),
    workInHand: (): string[] => [...effects.names(), ...tasks.names(), ...servers.names()],
  };
}

function preparation({ call, scope }: PrepareRequest, workshop: Workshop): Preparation {
  try {
    const { prepared } = prepare(required(call, "call"), required(scope, "scope"), workshop);
    // An answer leaves in the turn after it is made.
    if (scope && prepared.capability === "execute")
      setImmediate(() => setImmediate(() => workshop.sandboxes.foresee(scope)));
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
    if (value) return yield { news: { $case: "result", value } };
    const text = latest?.subarray(-PREVIEW_BYTES).toString();
    latest = undefined;
    if (text) yield { news: { $case: "output", value: text } };
  }
}
