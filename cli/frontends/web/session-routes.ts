// The workbench's routes that read one Session. None changes anything.
import type { Comparison } from "../../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { readArtifact } from "../../client/artifacts.ts";
import type { Connection } from "../../client/client.ts";
import { findSession, findUnarchived, readJournal, readStoredEvents } from "../../client/sessions.ts";
import { listTasks } from "../../client/tasks.ts";
import { effectJson } from "../../view/json.ts";
import { type App, HttpError } from "../server/http.ts";
import { findWholeOutput } from "./artifacts.ts";
import type { SessionPageData } from "./page-data.ts";

const MAX_PROMPT_CHARS = 2000;
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;

export function addSessionPageRoutes(app: App, qi: Connection): void {
  const loadArtifact = async (id: string, hash: string): Promise<Buffer<ArrayBuffer>> => {
    const bytes = await readArtifact(qi, id, hash);
    if (bytes.length === 0) throw new HttpError(404, "There is no such artifact.");
    return bytes;
  };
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
  app.get("/page/sessions/:id/diff", async (c) => {
    const { id, status } = await findUnarchived(qi, c.req.param("id"));
    // `compare` would end a Run that is waiting for its client to reconnect, and these routes must be read-only.
    if (status === "running") throw new Refusal("A diff is shown once the Run has ended.");
    const comparison = await readChanges(qi, id, c.req.query("run") ?? "");
    return c.json(comparison);
  });
  // `prepared` is the hash of the artifact that holds the image as the model got it.
  app.get("/page/sessions/:id/images/:prepared{[0-9a-f]{64}}", async (c) => {
    const type = c.req.query("type") ?? "";
    if (!IMAGE_TYPE.test(type)) throw new HttpError(404, "There is no such image.");
    return c.body(await loadArtifact(c.req.param("id"), c.req.param("prepared")), 200, { "content-type": type });
  });
  app.get("/page/sessions/:id/output/:seq{[1-9][0-9]{0,14}}", async (c) => {
    const hash = await findOutputHash(qi, c.req.param("id"), Number(c.req.param("seq")));
    return c.json((await loadArtifact(c.req.param("id"), hash)).toString());
  });
}

/**
 * Without `run`, this gives all that the Session has changed. If none of that is in place any more, as after an undo or
 * in a child, it gives the last Run that changed something.
 */
async function readChanges(qi: Connection, session: string, run: string): Promise<Comparison> {
  // `compare` only reads. Its `reversal` selects the Run, as for an undo, and an empty one selects the latest.
  const comparison = await qi.kernel.compare({ session, reversal: { run }, diff: true, all: !run });
  const { ignored = [], refs = [] } = comparison.summary ?? {};
  if (run || comparison.stats.length + ignored.length + refs.length > 0) return comparison;
  return qi.kernel.compare({ session, reversal: {}, diff: true }).catch((error: unknown) => {
    if (!refusalKind(error)) throw error;
    return comparison;
  });
}

/** Returns the hash of the whole output of the Action that the event `seq` settled. */
async function findOutputHash(qi: Connection, session: string, seq: number): Promise<string> {
  const subscription = new AbortController();
  const first = await readStoredEvents(qi, session, { after: seq - 1, signal: subscription.signal }).next();
  subscription.abort();
  const body = first.done ? undefined : first.value.events[0]?.body;
  return (body?.$case === "actionSettled" && findWholeOutput(body.value.result)) || "";
}
