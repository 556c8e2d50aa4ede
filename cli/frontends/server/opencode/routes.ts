// The routes that OpenCode's client library calls.
import { existsSync, realpathSync } from "node:fs";
import { unescape as unescapeUrl } from "node:querystring";
import * as z from "zod";
import type { SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Asks as Bounds } from "../../../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../../../proto/sys/build.ts";
import { newSessionId } from "../../../../proto/sys/paths.ts";
import type { Connection } from "../../../client/client.ts";
import { replayConversation } from "../../../client/conversation.ts";
import type { Choice } from "../../../client/provider.ts";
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
import { RunQueues } from "./runs.ts";

const Reply = z.enum(["once", "always", "reject"]);
const Titled = z.object({ title: z.string().optional() });
const Created = Titled.extend({
  permission: z.array(z.never("is not served: the server's flags are its grants")).optional(),
});

/** Returns the Runs that they start. */
export function addOpenCodeRoutes(
  app: App,
  qi: Connection,
  setup: SessionSetup,
  choice: Choice,
  bounds: Bounds,
): RunQueues {
  const { workspace } = setup;
  const events = new OpenCodeEventStream(qi, workspace);
  const tell = (notice: OpenCodeEvent): void => events.tell(notice);
  const asks = new PendingQuestions(bounds, tell);
  const runs = new RunQueues(qi, setup, asks, tell);
  app.use(async (c, next) => {
    const directory = c.req.query("directory") ?? unescapeUrl(c.req.header("x-opencode-directory") ?? "");
    if (directory && !(existsSync(directory) && realpathSync.native(directory) === workspace))
      throw new HttpError(403, `This server works only in ${workspace}. Start another for that directory.`);
    await events.monitor.start();
    return next();
  });
  app.get("/event", (c) => events.send(c, false));
  app.get("/global/event", (c) => events.send(c, true));
  addSettingRoutes(app, setup, choice);
  addCatalogRoutes(app, qi, workspace, runs);
  addMessageRoutes(app, qi, setup, choice, runs);
  addAskRoutes(app, asks);
  return runs;
}

function addSettingRoutes(app: App, setup: SessionSetup, choice: Choice): void {
  const { workspace, paths } = setup;
  const { mode } = setup.resolve();
  const provider = toOpenCodeProvider(choice);
  const project = toOpenCodeProject(workspace, Date.now());
  const chosen = { [provider.id]: choice.model };
  const answers = {
    "/global/health": { healthy: true, version: VERSION },
    "/config": { model: `${provider.id}/${choice.model}`, default_agent: toAgentName(mode) },
    "/config/providers": { providers: [provider], default: chosen },
    "/provider": { all: [provider], default: chosen, connected: [provider.id] },
    "/agent": listAgents(mode),
    "/project": [project],
    "/project/current": project,
    "/path": { home: paths.home, state: paths.home, config: paths.home, worktree: workspace, directory: workspace },
  };
  for (const [path, answer] of Object.entries(answers)) app.get(path, (c) => c.json(answer));
}

function addCatalogRoutes(app: App, qi: Connection, workspace: string, runs: RunQueues): void {
  const named = (c: Context): Promise<FoundSession> => findRouteSession(qi, c, workspace);
  const all = (): Promise<SessionSummary[]> => listSessions(qi, { workspace }, (each) => each);
  app.get("/session", async (c) => {
    const { search = "", roots, start, limit } = c.req.query();
    const since = parseWholeNumber("start", start) ?? 0;
    const found = (await all()).filter(
      ({ title, parent, updatedAtMs }) =>
        title.toLowerCase().includes(search.toLowerCase()) && !(roots === "true" && parent) && updatedAtMs >= since,
    );
    return c.json(found.slice(0, parseWholeNumber("limit", limit)).map(toOpenCodeSession));
  });
  app.post("/session", async (c) => {
    const request = { ...(await readBody(c, Created)), session: newSessionId(), workspace };
    return c.json(toOpenCodeSession(await qi.retrying(() => qi.kernel.create(request))));
  });
  app.get("/session/status", async (c) => {
    const live = (await all()).flatMap(({ id, status }) => (status === "running" ? id : []));
    return c.json(Object.fromEntries([...live, ...runs.busy].map((id) => [id, { type: "busy" }])));
  });
  app.get("/session/:id", async (c) => c.json(toOpenCodeSession(await named(c))));
  app.patch("/session/:id", async (c) => {
    const { id: session } = await named(c);
    const { title } = await readBody(c, Titled);
    if (title !== undefined) await qi.kernel.rename({ session, title });
    return c.json(toOpenCodeSession(await named(c)));
  });
  app.delete("/session/:id", async (c) => {
    const { id: session, worktree } = await named(c);
    // The kernel refuses to delete a Session that has a worktree, and its Run should then go on.
    if (!worktree) await runs.cancel(session);
    await qi.kernel.moveSession({ session, to: "trash" });
    runs.forget(session);
    return c.json(true);
  });
  app.get("/session/:id/children", async (c) => {
    const { id } = await named(c);
    return c.json((await all()).filter(({ parent }) => parent === id).map(toOpenCodeSession));
  });
  app.get("/session/:id/todo", async (c) => c.json(toOpenCodeTodos((await named(c)).todos)));
}

function addMessageRoutes(app: App, qi: Connection, setup: SessionSetup, choice: Choice, runs: RunQueues): void {
  const { workspace } = setup;
  const { mode, extensions } = setup.resolve();
  const limits: ServerLimits = { provider: choice.provider.id, mode, appended: extensions?.appendedPrompt ?? "" };
  const named = (c: Context): Promise<FoundSession> => findRouteSession(qi, c, workspace);
  const prompted = async (c: Context): Promise<ReturnType<RunQueues["start"]>> =>
    runs.start((await named(c)).id, toRunRequest(await readBody(c, PromptBody), limits));
  const turnsOf = async (c: Context, limit?: number): Promise<MessageWithParts[]> => {
    const { id } = await named(c);
    const messages = new MessageTranslator(id, workspace, limit || Infinity);
    for await (const { events } of replayConversation(qi, id)) for (const event of events) messages.add(event);
    return messages.messages;
  };
  app.get("/session/:id/message", async (c) =>
    c.json(await turnsOf(c, parseWholeNumber("limit", c.req.query("limit")))),
  );
  app.get("/session/:id/message/:message", async (c) => {
    const turn = (await turnsOf(c)).find(({ info }) => info.id === c.req.param("message"));
    if (!turn) throw new HttpError(404, "The Session has no such message.");
    return c.json(turn);
  });
  app.post("/session/:id/message", async (c) => {
    const { accepted, done } = await prompted(c);
    await accepted;
    return c.json(await done);
  });
  app.post("/session/:id/prompt_async", async (c) => {
    await (await prompted(c)).accepted;
    return c.body(null, 204);
  });
  app.post("/session/:id/summarize", async (c) => {
    const { providerID, modelID } = await readBody(c, ModelName.partial());
    const values = toModelValues(providerID && modelID ? { providerID, modelID } : undefined, limits);
    const { accepted, done } = runs.start((await named(c)).id, { compact: { focus: "" }, values });
    await accepted;
    const { info } = (await done) ?? {};
    if (info?.role === "assistant" && info.error) throw new Error(String(info.error.data.message));
    return c.json(true);
  });
  app.post("/session/:id/abort", async (c) => {
    const { id, status } = await named(c);
    const own = await runs.cancel(id);
    if (!own && status === "running") await cancelRun(qi, id);
    return c.json(own || status === "running");
  });
}

function addAskRoutes(app: App, asks: PendingQuestions): void {
  app.get("/permission", (c) => c.json(asks.list("permission")));
  app.get("/question", (c) => c.json(asks.list("question")));
  app.post("/session/:id/permissions/:ask", async (c) => {
    asks.permit(c.req.param("ask"), (await readBody(c, z.object({ response: Reply }))).response);
    return c.json(true);
  });
  app.post("/permission/:ask/reply", async (c) => {
    const { reply, message } = await readBody(c, z.object({ reply: Reply, message: z.string().optional() }));
    asks.permit(c.req.param("ask"), reply, message);
    return c.json(true);
  });
  app.post("/question/:ask/reply", async (c) => {
    asks.answer(c.req.param("ask"), (await readBody(c, z.object({ answers: z.array(z.array(z.string())) }))).answers);
    return c.json(true);
  });
  app.post("/question/:ask/reject", (c) => {
    asks.answer(c.req.param("ask"));
    return c.json(true);
  });
}
