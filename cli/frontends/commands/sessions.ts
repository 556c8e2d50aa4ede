import { asKind } from "../../../proto/domain/run-kinds.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import { findSession, listSessions, subscribe } from "../../client/sessions.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { eventJson, sessionJson } from "../../view/json.ts";
import { logLine } from "../../view/log.ts";
import { clock, count, json, oneLine, plain, spending, statusOf } from "../../view/text.ts";
import { type Line, TextRenderer } from "../../view/text-renderer.ts";
import { type Invocation, print, withQi } from "./invocation.ts";
import { Terminal } from "./stderr-display.ts";

export function logCommand(invocation: Invocation, given: string): Promise<undefined> {
  return withQi(invocation, async (qi): Promise<undefined> => {
    const { id } = await findSession(qi, given);
    const format = invocation.flags.json ? (event: Event): string => json(eventJson(id, event)) : logLine;
    for await (const { events } of subscribe(qi, id, 0, "now"))
      if (events.length > 0) print(events.map(format).join("\n"));
  });
}

export function listCommand(invocation: Invocation): Promise<undefined> {
  const { all, archived, json: asJson } = invocation.flags;
  const workspace = all ? "" : workspaceOf(invocation);
  return withQi(invocation, async (qi) => {
    if (asJson) return print(json(await listSessions(qi, { workspace, archived }, sessionJson)));
    const rows = await listSessions(qi, { workspace, archived, brief: true }, (each) =>
      row(
        each.id,
        clock(each.updatedAtMs),
        statusOf(each),
        `${each.runs}`,
        oneLine(each.workspace, 300),
        `${each.parent ? "↳ " : each.watcher ? "◷ " : ""}${oneLine(each.title)}`,
      ),
    );
    if (rows.length === 0)
      return print(all ? "No Sessions." : "No Sessions in this workspace. For all: qi sessions list --all");
    return print([row("ID", "UPDATED", "STATUS", "RUNS", all ? "WORKSPACE" : "", "TITLE")].concat(rows).join("\n"));
  });
}

/** The columns have fixed widths, so that each of thousands of rows is finished as it arrives. */
function row(id: string, updated: string, status: string, runs: string, workspace: string, title: string): string {
  const rest = workspace ? `${workspace.padEnd(32)}  ${title}` : title;
  return [id.padEnd(12), updated.padEnd(19), status.padEnd(22), runs.padEnd(4), rest].join("  ");
}

export function showCommand(invocation: Invocation, id: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    const session = await findSession(qi, id);
    const { seq, usage, costUsd = null, unreconciled, todos, plan = null } = session;
    if (invocation.flags.json)
      return print(json({ ...sessionJson(session), seq, usage, costUsd, unreconciled, todos, plan }));
    const terminal = new Terminal(process.stdout, invocation.environment);
    const story = new TextRenderer(session.id);
    print(
      oneLine(
        `${session.id} · ${session.workspace} · ${statusOf(session)} · ${[count(session.runs, "Run"), ...spending(session)].join(" · ")}`,
        1000,
      ),
    );
    for await (const { events } of subscribe(qi, session.id, 0, "now")) {
      terminal.print(
        events.flatMap((event) => [...prompt(event), ...story.tell(event), ...ending(event, story, session.worktree)]),
      );
    }
  });
}

function prompt({ body, timeMs }: Event): Line[] {
  if (body?.$case === "runStarted") {
    const head = `\n${clock(timeMs)} ${body.value.run}`;
    if (asKind(body.value, "goal") && body.value.prompt.startsWith("<runtime>"))
      return [{ tone: "strong", text: `${head} the goal goes on` }];
    const asked = asKind(body.value, "compact") ? "compact" : oneLine(body.value.prompt, 1000);
    return [{ tone: "strong", text: `${head} » ${asked}` }];
  }
  return body?.$case === "runResumed" ? [{ tone: "strong", text: `\n${clock(timeMs)} resumed` }] : [];
}

function ending({ body }: Event, { closing }: TextRenderer, openWorktree: string): Line[] {
  if (body?.$case !== "runEnded" || !closing.ending || closing.isUserOperation) return [];
  // The last line would offer a worktree that is gone.
  const stale = closing.ending.worktree && body.value.status === "completed" && !openWorktree;
  const answer = plain(body.value.plan?.text ?? body.value.text).trim();
  return [
    ...(answer ? [{ tone: "normal", text: answer } as const] : []),
    ...closing.lines().slice(0, stale ? -1 : undefined),
  ];
}
