// Every slash command. The menu and /help are made from this list, and each one's description is the word "/name".
import type { Word } from "../../../view/words.ts";
import type { Client } from "../client.ts";
import { resume, showAction, showDiff } from "./changes.ts";
import { bestOf, subagent } from "./children.ts";
import { skills, workflow } from "./extensions.ts";
import { goal } from "./goal.ts";
import { mode, mounts, permissions, verify } from "./grants.ts";
import { mcp } from "./mcp.ts";
import { memory } from "./memory.ts";
import { login, model } from "./models.ts";
import { plan } from "./plan.ts";
import { context, cost, help, status, todos } from "./reports.ts";
import { compact, exportSession, fork, rename, runs, sessions } from "./sessions.ts";
import { settings } from "./settings.ts";
import { tasks } from "./tasks.ts";
import { redo, rewind, undo, worktree } from "./undo.ts";
import { watch } from "./watch.ts";

type Named<Each> = Each extends `/${infer Name}` ? Name : never;

export interface SlashCommand {
  name: Named<Word>;
  /** What may follow it, for the help. */
  takes?: string;
  /** "idle" has to wait for a live Run. */
  when?: "idle";
  run(client: Client, argument: string): Promise<unknown> | undefined;
}

export const COMMANDS: readonly SlashCommand[] = [
  { name: "help", run: (client) => help(client, COMMANDS) },
  { name: "status", run: status },
  { name: "model", takes: "NAME", run: model },
  { name: "mode", takes: "ask|plan|agent", run: mode },
  { name: "permissions", run: permissions },
  { name: "plan", takes: "TASK", when: "idle", run: plan },
  { name: "goal", takes: "TEXT", run: goal },
  { name: "watch", takes: "PROMPT", run: watch },
  { name: "best-of", takes: "N PROMPT", when: "idle", run: bestOf },
  { name: "workflow", takes: "NAME TASK", when: "idle", run: workflow },
  { name: "skills", takes: "TEXT", when: "idle", run: skills },
  { name: "mcp", run: mcp },
  { name: "subagent", run: subagent },
  { name: "diff", takes: "RUN|all", run: showDiff },
  { name: "undo", takes: "RUN", when: "idle", run: undo },
  { name: "redo", takes: "RUN", when: "idle", run: redo },
  { name: "rewind", takes: "RUN", when: "idle", run: rewind },
  { name: "worktree", when: "idle", run: worktree },
  { name: "resume", when: "idle", run: resume },
  { name: "show", takes: "ACTION", run: showAction },
  { name: "verify", takes: "COMMAND", run: verify },
  { name: "mounts", takes: "DIR", run: mounts },
  { name: "context", run: context },
  { name: "compact", takes: "FOCUS", when: "idle", run: compact },
  { name: "todos", run: todos },
  { name: "memory", takes: "TEXT", run: memory },
  { name: "cost", run: cost },
  { name: "runs", run: runs },
  { name: "tasks", run: tasks },
  { name: "sessions", when: "idle", run: sessions },
  { name: "new", when: "idle", run: (client) => client.show() },
  { name: "fork", takes: "RUN", when: "idle", run: fork },
  { name: "rename", takes: "TITLE", run: rename },
  { name: "export", takes: "FILE", run: exportSession },
  { name: "login", run: login },
  { name: "settings", run: settings },
  { name: "quit", run: (client) => void client.leave() },
];

/** What other agents call them. */
const ALIASES = new Map([
  ["exit", "quit"],
  ["clear", "new"],
]);

/** A name, and its argument. */
export const COMMAND = /^\/([a-z][a-z:-]*)(?:\s+(.*))?$/is;

export function findCommand(name: string): SlashCommand | undefined {
  return COMMANDS.find((each) => each.name === (ALIASES.get(name) ?? name));
}
