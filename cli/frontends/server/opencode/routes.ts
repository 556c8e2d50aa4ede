// The routes that OpenCode's client library calls.
import { existsSync, realpathSync } from "node:fs";
import { unescape as unescapeUrl } from "node:querystring";
import * as z from "zod";
import type { SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Asks } from "../../../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../../../proto/sys/build.ts";
import { newSessionId } from "../../../../proto/sys/paths.ts";
import type { Connection } from "../../../client/client.ts";
import { replayConversation } from "../../../client/conversation.ts";
import type { ModelSelection } from "../../../client/provider.ts";
import type { SessionSetup } from "../../../client/session-setup.ts";
import { cancelRun, listSessions } from "../../../client/sessions.ts";
import { type App, type Context, HttpError, parseWholeNumber, readBody } from "../http.ts";
import { type FoundSession, findRouteSession } from "../sessions.ts";
import {
  listAgents,
  type OpenCodeEvent,
  toAgentName,
  toOpenCodeProject,
  toOpenCodeProvider,
  toOpenCodeSession,
  toOpenCodeTodos,
} from "./conversions.ts";
import { OpenCodeEventStream } from "./events.ts";
import { MessageTranslator, type MessageWithParts } from "./messages.ts";
import { ModelName, PromptBody, type ServerLimits, toModelValues, toRunRequest } from "./prompt.ts";
import { PendingQuestions } from "./questions.ts";
import { type QueuedRun, RunQueues } from "./runs.ts";

const Reply = z.enum(["once", "always", "reject"]);
const PermissionResponseBody = z.object({ response: Reply });
const PermissionReplyBody = z.object({ reply: Reply, message: z.string().optional() });
const QuestionReplyBody = z.object({ answers: z.array(z.array(z.string())) });
const UpdateSessionBody = z.object({ title: z.string().optional() });
const CreateSessionBody = UpdateSessionBody.extend({
  permission: z.array(z.never("is not served: the server's flags are its grants")).optional(),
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
  const runs = new RunQueues(qi, setup, questions, publish);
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
  addSessionCrudRoutes(app, qi, workspace, runs);
  addMessageRoutes(app, qi, setup, modelChoice, runs);
  addQuestionRoutes(app, questions);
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
    "/project": [project],
    "/project/current": project,
    "/path": { home: paths.home, state: paths.home, config: paths.home, worktree: workspace, directory: workspace },
  };
  for (const [path, staticResponse] of Object.entries(answers)) app.get(path, (c) => c.json(staticResponse));
}

function addSessionCrudRoutes(app: App, qi: Connection, workspace: string, runs: RunQueues): void {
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
    return c.json(found.slice(0, parseWholeNumber("limit", limit)).map(toOpenCodeSession));
  });
  app.post("/session", async (c) => {
    const body = await readBody(c, CreateSessionBody);
    const request = { ...body, session: newSessionId(), workspace };
    const created = await qi.retrying(() => qi.kernel.create(request));
    return c.json(toOpenCodeSession(created));
  });
  app.get("/session/status", async (c) => {
    const running = (await listAll()).filter(({ status }) => status === "running").map(({ id }) => id);
    const busy = [...running, ...runs.busySessionIds];
    return c.json(Object.fromEntries(busy.map((id) => [id, { type: "busy" }])));
  });
  app.get("/session/:id", async (c) => c.json(toOpenCodeSession(await getSession(c))));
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
    return c.json(true);
  });
  app.get("/session/:id/children", async (c) => {
    const { id } = await getSession(c);
    const children = (await listAll()).filter(({ parent }) => parent === id);
    return c.json(children.map(toOpenCodeSession));
  });
  app.get("/session/:id/todo", async (c) => {
    const { todos } = await getSession(c);
    return c.json(toOpenCodeTodos(todos));
  });
}

function addMessageRoutes(
  app: App,
  qi: Connection,
  setup: SessionSetup,
  modelChoice: ModelSelection,
  runs: RunQueues,
): void {
  const { workspace } = setup;
  const { mode, extensions } = setup.resolve();
  const appendedPrompt = extensions?.appendedPrompt ?? "";
  const limits: ServerLimits = { provider: modelChoice.provider.id, mode, appendedPrompt };
  const getSession = (c: Context): Promise<FoundSession> => findRouteSession(qi, c, workspace);
  const queuePrompt = async (c: Context): Promise<QueuedRun> => {
    const { id } = await getSession(c);
    const body = await readBody(c, PromptBody);
    return runs.start(id, toRunRequest(body, limits));
  };
  const readMessages = async (c: Context, limit?: number): Promise<MessageWithParts[]> => {
    const { id } = await getSession(c);
    const translator = new MessageTranslator(id, workspace, limit || Infinity);
    for await (const { events } of replayConversation(qi, id)) {
      for (const event of events) translator.add(event);
    }
    return translator.messages;
  };
  app.get("/session/:id/message", async (c) => {
    const limit = parseWholeNumber("limit", c.req.query("limit"));
    return c.json(await readMessages(c, limit));
  });
  app.get("/session/:id/message/:message", async (c) => {
    const messages = await readMessages(c);
    const message = messages.find(({ info }) => info.id === c.req.param("message"));
    if (!message) throw new HttpError(404, "The Session has no such message.");
    return c.json(message);
  });
  app.post("/session/:id/message", async (c) => {
    const { accepted, done } = await queuePrompt(c);
    await accepted;
    return c.json(await done);
  });
  app.post("/session/:id/prompt_async", async (c) => {
    const { accepted } = await queuePrompt(c);
    await accepted;
    return c.body(null, 204);
  });
  app.post("/session/:id/summarize", async (c) => {
    const { providerID, modelID } = await readBody(c, ModelName.partial());
    const values = toModelValues(providerID && modelID ? { providerID, modelID } : undefined, limits);
    const { id } = await getSession(c);
    const { accepted, done } = runs.start(id, { compact: { focus: "" }, values });
    await accepted;
    const { info } = (await done) ?? {};
    if (info?.role === "assistant" && info.error) throw new Error(String(info.error.data.message));
    return c.json(true);
  });
  app.post("/session/:id/abort", async (c) => {
    const { id, status } = await getSession(c);
    const wasStartedHere = await runs.cancel(id);
    if (!wasStartedHere && status === "running") await cancelRun(qi, id);
    return c.json(wasStartedHere || status === "running");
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
