// The routes that OpenCode's clients call. OpenCode is another coding agent, and `qi serve` stands in for its server.
import { existsSync, realpathSync } from "node:fs";
import { unescape as unescapeUrl } from "node:querystring";
import * as z from "zod";
import type { SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Asks } from "../../../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../../../proto/sys/build.ts";
import { newSessionId, projectName } from "../../../../proto/sys/paths.ts";
import type { Connection } from "../../../client/client.ts";
import type { ModelSelection } from "../../../client/provider.ts";
import type { SessionSetup } from "../../../client/session-setup.ts";
import { listSessions } from "../../../client/sessions.ts";
import { FILE_LIST_TTL_MS, WorkspaceFiles } from "../../../client/workspace-files.ts";
import { type App, type Context, HttpError, parseWholeNumber, readBody } from "../http.ts";
import { type FoundSession, findRouteSession } from "../sessions.ts";
import {
  listAgents,
  listCommands,
  type OpenCodeEvent,
  toAgentName,
  toOpenCodeProject,
  toOpenCodeProvider,
  toOpenCodeSession,
  toOpenCodeTodos,
} from "./conversions.ts";
import { OpenCodeEventStream } from "./events.ts";
import { addMessageRoutes, addPromptRoutes, addUserOperationRoutes, type RouteContext } from "./message-routes.ts";
import { PendingQuestions } from "./questions.ts";
import { findRevert, readOutline } from "./reverts.ts";
import { DeniedTools, listDeniedTools, PermissionRule } from "./rules.ts";
import { RunQueues } from "./runs.ts";
import { reportFailuresAsToasts, toToast } from "./toasts.ts";

const Reply = z.enum(["once", "always", "reject"]);
const PermissionResponseBody = z.object({ response: Reply });
const PermissionReplyBody = z.object({ reply: Reply, message: z.string().optional() });
const QuestionReplyBody = z.object({ answers: z.array(z.array(z.string())) });
const UpdateSessionBody = z.object({
  title: z.string().optional(),
  permission: z.never("can only be given when the Session is created").optional(),
});
const CreateSessionBody = UpdateSessionBody.extend({
  permission: z.array(PermissionRule).default([]),
});

/** Returns the queues of the Runs that the routes start, so that the caller can cancel them when the server stops. */
export function addOpenCodeRoutes(
  app: App,
  qi: Connection,
  setup: SessionSetup,
  modelChoice: ModelSelection,
  askable: Asks,
): RunQueues {
  const { workspace } = setup;
  const events = new OpenCodeEventStream(qi, workspace);
  const publish = (event: OpenCodeEvent): void => events.publish(event);
  const questions = new PendingQuestions(askable, publish);
  const runs = new RunQueues(qi, setup, questions, events);
  const context = { qi, setup, modelChoice, askable, events, runs, deniedTools: new DeniedTools(setup.launch.home) };
  reportFailuresAsToasts(app, publish);
  app.use(async (c, next) => {
    const directory = c.req.query("directory") ?? unescapeUrl(c.req.header("x-opencode-directory") ?? "");
    if (directory && !(existsSync(directory) && realpathSync.native(directory) === workspace))
      throw new HttpError(403, `This server works only in ${workspace}. Start another for that directory.`);
    await events.monitor.start();
    return next();
  });
  app.get("/event", (c) => events.respond(c, { isGlobal: false }));
  app.get("/global/event", (c) => events.respond(c, { isGlobal: true }));
  addSettingRoutes(app, setup, modelChoice);
  addSessionCrudRoutes(app, context);
  addMessageRoutes(app, context);
  addPromptRoutes(app, context);
  addUserOperationRoutes(app, context);
  addFileRoutes(app, workspace);
  addQuestionRoutes(app, questions);
  addDiffRoutes(app, publish);
  return runs;
}

function addSettingRoutes(app: App, setup: SessionSetup, modelChoice: ModelSelection): void {
  const { workspace, paths } = setup;
  const { mode } = setup.resolve();
  const provider = toOpenCodeProvider(modelChoice);
  const project = toOpenCodeProject(workspace, Date.now());
  const defaultModels = { [provider.id]: modelChoice.model };
  const answers = {
    "/global/health": { healthy: true, version: VERSION },
    "/config": { model: `${provider.id}/${modelChoice.model}`, default_agent: toAgentName(mode) },
    "/config/providers": { providers: [provider], default: defaultModels },
    "/provider": { all: [provider], default: defaultModels, connected: [provider.id] },
    "/agent": listAgents(mode),
    "/command": listCommands(setup.extensions),
    "/project": [project],
    "/project/current": project,
    "/path": { home: paths.home, state: paths.home, config: paths.home, worktree: workspace, directory: workspace },
  };
  for (const [path, staticResponse] of Object.entries(answers)) app.get(path, (c) => c.json(staticResponse));
}

function addSessionCrudRoutes(app: App, { qi, setup: { workspace }, runs, deniedTools }: RouteContext): void {
  const getSession = (c: Context): Promise<FoundSession> => findRouteSession(qi, c, workspace);
  const listAll = (): Promise<SessionSummary[]> => listSessions(qi, { workspace }, (each) => each);
  app.get("/session", async (c) => {
    const { search = "", roots, start, limit } = c.req.query();
    const since = parseWholeNumber("start", start) ?? 0;
    const matches = ({ title, parent, updatedAtMs }: SessionSummary): boolean => {
      if (roots === "true" && parent) return false;
      return updatedAtMs >= since && title.toLowerCase().includes(search.toLowerCase());
    };
    const found = (await listAll()).filter(matches);
    return c.json(found.slice(0, parseWholeNumber("limit", limit)).map((each) => toOpenCodeSession(each)));
  });
  app.post("/session", async (c) => {
    const { title, permission } = await readBody(c, CreateSessionBody);
    const request = { title, session: newSessionId(), workspace };
    deniedTools.save(request.session, listDeniedTools(permission));
    const created = await qi.retrying(() => qi.kernel.create(request));
    return c.json(toOpenCodeSession(created));
  });
  app.get("/session/status", async (c) => {
    const running = (await listAll()).filter(({ status }) => status === "running").map(({ id }) => id);
    const busy = [...running, ...runs.busySessionIds];
    return c.json(Object.fromEntries(busy.map((id) => [id, { type: "busy" }])));
  });
  app.get("/session/:id", async (c) => {
    const session = await getSession(c);
    const revert = session.archived ? undefined : findRevert(session.id, await readOutline(qi, session.id));
    return c.json(toOpenCodeSession(session, revert));
  });
  app.patch("/session/:id", async (c) => {
    const { id: session } = await getSession(c);
    const { title } = await readBody(c, UpdateSessionBody);
    if (title !== undefined) await qi.kernel.rename({ session, title });
    return c.json(toOpenCodeSession(await getSession(c)));
  });
  app.delete("/session/:id", async (c) => {
    const { id: session, worktree } = await getSession(c);
    // The kernel refuses to delete a Session with a worktree, so do not cancel its Run for a delete that will fail.
    if (!worktree) await runs.cancel(session);
    await qi.kernel.moveSession({ session, to: "trash" });
    runs.forget(session);
    deniedTools.forget(session);
    return c.json(true);
  });
  app.get("/session/:id/children", async (c) => {
    const { id } = await getSession(c);
    const children = (await listAll()).filter(({ parent }) => parent === id);
    return c.json(children.map((child) => toOpenCodeSession(child)));
  });
  app.get("/session/:id/todo", async (c) => {
    const { todos } = await getSession(c);
    return c.json(toOpenCodeTodos(todos));
  });
}

/** A client offers these files after an @. It gets only their names. */
function addFileRoutes(app: App, workspace: string): void {
  let listed: { files: Promise<WorkspaceFiles>; atMs: number } | undefined;
  const findFiles = async (c: Context): Promise<string[]> => {
    const { query = "", type, limit } = c.req.query();
    if (type === "directory") return [];
    if (!listed || Date.now() - listed.atMs > FILE_LIST_TTL_MS)
      listed = { files: WorkspaceFiles.list(workspace), atMs: Date.now() };
    return (await listed.files).match(query).slice(0, parseWholeNumber("limit", limit));
  };
  const location = { directory: workspace, project: { id: projectName(workspace), directory: workspace } };
  app.get("/find/file", async (c) => c.json(await findFiles(c)));
  app.get("/api/fs/find", async (c) => {
    const paths = await findFiles(c);
    return c.json({ location, data: paths.map((path) => ({ path, type: "file" })) });
  });
}

/** Diffs are not served, but /diff in OpenCode's client crashes on an error, so it gets empty lists and a toast. */
function addDiffRoutes(app: App, publish: (event: OpenCodeEvent) => void): void {
  app.get("/session/:id/diff", (c) => c.json([]));
  app.get("/vcs/diff", (c) => {
    publish(toToast("error", "Qi does not serve this view, so it stays empty. In a terminal: qi diff SESSION"));
    return c.json([]);
  });
}

function addQuestionRoutes(app: App, questions: PendingQuestions): void {
  app.get("/permission", (c) => c.json(questions.list("permission")));
  app.get("/question", (c) => c.json(questions.list("question")));
  app.post("/session/:id/permissions/:ask", async (c) => {
    const { response } = await readBody(c, PermissionResponseBody);
    questions.answerPermission(c.req.param("ask"), response);
    return c.json(true);
  });
  app.post("/permission/:ask/reply", async (c) => {
    const { reply, message } = await readBody(c, PermissionReplyBody);
    questions.answerPermission(c.req.param("ask"), reply, message);
    return c.json(true);
  });
  app.post("/question/:ask/reply", async (c) => {
    const { answers } = await readBody(c, QuestionReplyBody);
    questions.answerQuestion(c.req.param("ask"), answers);
    return c.json(true);
  });
  app.post("/question/:ask/reject", (c) => {
    questions.answerQuestion(c.req.param("ask"));
    return c.json(true);
  });
}
