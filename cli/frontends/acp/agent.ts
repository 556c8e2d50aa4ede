// qi acp: the Agent Client Protocol on stdin and stdout. Nothing else may reach stdout.
import { Readable, Writable } from "node:stream";
import type {
  AgentContext,
  ClientCapabilities,
  InitializeResponse,
  ListSessionsResponse,
} from "@agentclientprotocol/sdk";
import { isRefusal } from "../../../proto/rpc/errors.ts";
import { VERSION } from "../../../proto/sys/build.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import { isAbsent, listSessions } from "../../client/sessions.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { cancellable, EXIT, type Invocation, withQi } from "../commands/invocation.ts";
import { agent, ndJsonStream, PROTOCOL_VERSION, RequestError } from "./library.ts";
import { EditorSession, type Opening } from "./session.ts";

const MAX_MESSAGE_BYTES = 128 * 1024 * 1024;
const LIST_PAGE = 100;
const CODES = { absent: -32002, refused: -32602, failed: -32603 };
const GREETING: InitializeResponse = {
  protocolVersion: PROTOCOL_VERSION,
  agentInfo: { name: "qi", title: "Qi", version: VERSION },
  agentCapabilities: {
    loadSession: true,
    promptCapabilities: { image: true, embeddedContext: true },
    mcpCapabilities: { http: true, sse: true },
    sessionCapabilities: { list: {}, resume: {}, close: {}, additionalDirectories: {} },
  },
};

export function acpCommand(invocation: Invocation): Promise<number> {
  return withQi(invocation, (qi) => cancellable((stop) => serve(invocation, qi, stop)));
}

async function serve(invocation: Invocation, qi: Connection, stop: AbortSignal): Promise<number> {
  const sessions = new Map<string, EditorSession>();
  let capabilities: ClientCapabilities = {};
  const told = <T>(work: () => Promise<T>): Promise<T> => qi.renew().then(work).catch(asRequestError);
  const named = (id: string): EditorSession => {
    const session = sessions.get(id);
    if (!session) throw new Refusal(`There is no Session ${id} open. Load it first.`, "absent");
    return session;
  };
  const open = (client: AgentContext, opening: Opening, replay: boolean): ReturnType<EditorSession["greet"]> =>
    told(async () => {
      const session = await EditorSession.open(invocation, qi, { client, capabilities }, opening);
      await sessions.get(session.id)?.close();
      sessions.set(session.id, session);
      return session.greet(replay);
    });
  const connection = agent({ name: "qi" })
    .onRequest("initialize", ({ params }) => {
      capabilities = params.clientCapabilities ?? {};
      return GREETING;
    })
    .onRequest("session/new", ({ client, params }) => open(client, params, false))
    .onRequest("session/load", ({ client, params }) => open(client, params, true))
    .onRequest("session/resume", ({ client, params }) => open(client, params, false))
    .onRequest("session/list", ({ params: { cwd, cursor } }) =>
      told(() => list(qi, cwd ? workspaceOf({ ...invocation, flags: { C: cwd } }) : "", Number(cursor) || 0)),
    )
    .onRequest("session/set_mode", ({ params }) => told(() => named(params.sessionId).setMode(params.modeId)))
    .onRequest("session/prompt", async ({ params, signal }) => {
      try {
        return { stopReason: await named(params.sessionId).prompt(params.prompt, signal) };
      } catch (error) {
        return asRequestError(error);
      }
    })
    .onRequest("session/close", ({ params: { sessionId } }) =>
      told(() =>
        named(sessionId)
          .close()
          .finally(() => sessions.delete(sessionId)),
      ),
    )
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel())
    .connect(
      ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream, {
        maxMessageBytes: MAX_MESSAGE_BYTES,
      }),
    );
  stop.addEventListener("abort", () => connection.close());
  await connection.closed;
  await Promise.allSettled([...sessions.values()].map((session) => session.close()));
  process.stdin.destroy();
  return EXIT.completed;
}

async function list(qi: Connection, workspace: string, from: number): Promise<ListSessionsResponse> {
  const all = await listSessions(qi, { workspace, own: true }, ({ id, workspace: cwd, title, updatedAtMs }) => ({
    ...{ sessionId: id, cwd, title },
    updatedAt: new Date(updatedAtMs).toISOString(),
  }));
  const end = from + LIST_PAGE;
  return { sessions: all.slice(from, end), nextCursor: end < all.length ? String(end) : undefined };
}

function asRequestError(error: unknown): never {
  throw new RequestError(
    CODES[isAbsent(error) ? "absent" : isRefusal(error) ? "refused" : "failed"],
    describeError(error),
  );
}
