// Serves the workbench's page and the data that it reads. No route here changes anything.
import { readFileSync } from "node:fs";
import { ExecutorDefinition } from "../../../proto/gen/qi/v1/executor.ts";
import type { SessionSummary } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Watcher } from "../../../proto/gen/qi/v1/watchers.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { projectName } from "../../../proto/sys/paths.ts";
import type { Connection } from "../../client/client.ts";
import { readHealth } from "../../client/health.ts";
import { findSession, findUnarchived, listSessions, readJournal } from "../../client/sessions.ts";
import { listTasks } from "../../client/tasks.ts";
import { effectJson } from "../../view/json.ts";
import { type App, HttpError } from "../server/http.ts";
import type { Project, ProjectDetail, SessionPageData } from "./page-data.ts";

const MAX_PROMPT_CHARS = 2000;
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;
/** Blocks all external resources and inline scripts. */
const CONTENT_SECURITY_POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" fill="#1f6f5c"/><text x="16" y="23" font-size="20" text-anchor="middle" fill="#fff">栖</text></svg>`;
const PAGE = `<!doctype html>
<html><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>Qi</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}"><link rel="stylesheet" href="/web.css">
<div id="page"></div><script src="/web.js"></script></html>`;

export function addPageRoutes(app: App): void {
  const headers = { "content-security-policy": CONTENT_SECURITY_POLICY, "referrer-policy": "no-referrer" };
  app.get("/", (c) => c.html(PAGE, 200, headers));
  for (const [name, type] of Object.entries({ "web.js": "text/javascript", "web.css": "text/css" })) {
    const text = readFileSync(new URL(name, import.meta.url), "utf8");
    app.get(`/${name}`, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));
  }
}

/** These routes are internal to the workbench. They are not a stable API for other programs. */
export function addWorkbenchRoutes(app: App, qi: Connection, home: string, language: string | undefined): void {
  const listAll = (): Promise<SessionSummary[]> => listSessions(qi, {}, (each) => each);
  const executor = qi.service("executor", ExecutorDefinition);
  app.get("/page/home", async (c) => c.json({ language, projects: await listProjects(qi, await listAll()) }));
  app.get("/page/services", async (c) => c.json(await readHealth(home)));
  app.get("/page/projects/:project", async (c) => {
    const sessions = await listAll();
    const projects = await listProjects(qi, sessions);
    const project = projects.find(({ id }) => id === c.req.param("project"));
    if (!project) throw new HttpError(404, "There is no such project.");
    const { workspace } = project;
    const [{ watchers }, { memories }] = await Promise.all([
      qi.kernel.listWatchers({}),
      qi.kernel.listMemories({ workspace }),
    ]);
    const ownSessions = sessions.filter((each) => each.workspace === workspace);
    const goals = ownSessions.flatMap(({ id, goal }) => (goal ? [{ session: id, goal }] : []));
    const ownWatchers = watchers.filter((each) => each.workspace === workspace).map(toPageWatcher);
    return c.json({ ...project, memories, goals, watchers: ownWatchers } satisfies ProjectDetail);
  });
  app.get("/page/sessions/:id", async (c) => {
    const { options: _, goalOptions: __, ...found } = await findSession(qi, c.req.param("id"));
    const { segments } = await qi.retrying(() => qi.kernel.outline({ session: found.id }));
    const short = segments.map((each) => ({ ...each, prompt: each.prompt.slice(0, MAX_PROMPT_CHARS) }));
    return c.json({ ...found, segments: short } satisfies SessionPageData);
  });
  app.get("/page/sessions/:id/journal/:action", async (c) => {
    const effects = await readJournal(qi, c.req.param("id"));
    const effect = effects.find(({ action }) => action === c.req.param("action"));
    return c.json(effect ? effectJson(effect) : null);
  });
  app.get("/page/sessions/:id/tasks", async (c) => c.json(await listTasks(qi, c.req.param("id"))));
  app.get("/page/sessions/:id/memory", async (c) => {
    const { id: session, workspace } = await findUnarchived(qi, c.req.param("id"));
    const { memories } = await qi.kernel.listMemories({ workspace, session });
    return c.json(memories);
  });
  app.get("/page/sessions/:id/diff/:run", async (c) => {
    const { id: session, status } = await findUnarchived(qi, c.req.param("id"));
    // `compare` would end a Run that is waiting for its client to reconnect, and these routes must be read-only.
    if (status === "running") throw new Refusal("A diff is shown once the Run has ended.");
    return c.json(await qi.kernel.compare({ session, reversal: { run: c.req.param("run") }, diff: true }));
  });
  app.get("/page/sessions/:id/images/:prepared{[0-9a-f]{64}}", async (c) => {
    const session = await findUnarchived(qi, c.req.param("id"));
    const type = c.req.query("type") ?? "";
    const { base64 } = await executor.loadImage({ session, image: { prepared: c.req.param("prepared") } });
    if (!base64 || !IMAGE_TYPE.test(type)) throw new HttpError(404, "There is no such image.");
    return c.body(Buffer.from(base64, "base64"), 200, { "content-type": type });
  });
}

/** Omits the watcher's secrets and settings, except the list of allowed capabilities. */
function toPageWatcher({ options, secrets, desktop, ...rest }: Watcher): ProjectDetail["watchers"][number] {
  return { ...rest, allow: options?.safe ? [] : (options?.allow ?? []) };
}

/** Lists the projects, most recently used first. This includes projects that have a watcher but no Session. */
async function listProjects(qi: Connection, sessions: readonly SessionSummary[]): Promise<Project[]> {
  const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
  const projects = new Map<string, Project>();
  const ensureProject = (workspace: string): Project => {
    const project = projects.get(workspace) ?? {
      id: projectName(workspace),
      workspace,
      sessions: 0,
      live: 0,
      parked: 0,
    };
    projects.set(workspace, project);
    return project;
  };
  for (const { workspace, status } of sessions) {
    const project = ensureProject(workspace);
    project.sessions += 1;
    if (status === "running") project.live += 1;
    if (status === "parked") project.parked += 1;
  }
  for (const { workspace } of watchers) ensureProject(workspace);
  return [...projects.values()];
}
