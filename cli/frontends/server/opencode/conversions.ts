// Converts Qi's Sessions, modes, todos and providers to OpenCode's types.
import type { Agent, Command, Model, Project, Provider, Session, Todo as TheirTodo } from "@opencode-ai/sdk/v2";
import type { SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { RunMode, Todo } from "../../../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../../../proto/sys/build.ts";
import { projectName } from "../../../../proto/sys/paths.ts";
import type { ModelSelection } from "../../../client/provider.ts";
import { MODES } from "../../../settings/choices.ts";
import type { FoundExtensions } from "../../../settings/extensions/found.ts";

/** One of OpenCode's events, without its id. */
export interface OpenCodeEvent {
  type: string;
  properties: object;
}

const TODO_STATES = { pending: "pending", in_progress: "in_progress", done: "completed", dropped: "cancelled" };

/** OpenCode calls a mode an "agent", and its name for Qi's agent mode is "build". */
export function toAgentName(mode: RunMode = "agent"): string {
  return mode === "ask" || mode === "plan" ? mode : "build";
}

/** Lists the modes that are no more permissive than `serverMode`. `MODES` is ordered from least to most permissive. */
export function listModesWithin(serverMode: RunMode): (typeof MODES)[number][] {
  return serverMode === "no_mode" ? [] : MODES.slice(0, MODES.indexOf(serverMode) + 1);
}

export function listAgents(serverMode: RunMode): Agent[] {
  return listModesWithin(serverMode)
    .reverse()
    .map((mode) => ({
      name: toAgentName(mode),
      mode: "primary",
      native: true,
      builtIn: true,
      permission: [],
      tools: {},
      options: {},
    }));
}

/** Lists templates and skills as OpenCode's slash commands. Their texts stay with the server, which expands them. */
export function listCommands({ prompts, skills }: FoundExtensions): Command[] {
  return [
    ...prompts.map(({ name, description }) => ({ name, description, source: "command" as const })),
    ...skills.map(({ name, about }) => ({ name: `skill:${name}`, description: about, source: "skill" as const })),
  ].map((command) => ({ ...command, template: "", hints: [] }));
}

export function toOpenCodeSession(summary: SessionSummary, revert?: Session["revert"]): Session {
  const { id, project, workspace, parent, title, createdAtMs, updatedAtMs } = summary;
  const time = { created: createdAtMs, updated: updatedAtMs };
  return {
    id,
    slug: id,
    projectID: project,
    directory: workspace,
    parentID: parent || undefined,
    title,
    version: VERSION,
    time,
    revert,
  };
}

export function toOpenCodeProject(workspace: string, created: number): Project {
  return { id: projectName(workspace), worktree: workspace, time: { created, updated: created }, sandboxes: [] };
}

export function toOpenCodeTodos(todos: readonly Pick<Todo, "title" | "status">[]): (TheirTodo & { id: string })[] {
  return todos.map(({ title, status }, index) => ({
    id: String(index + 1),
    content: title,
    status: TODO_STATES[status],
    priority: "medium",
  }));
}

/** Omits the provider's URL, environment variables and API key. An unknown price or limit is reported as 0. */
export function toOpenCodeProvider({
  provider: { id, maxOutputTokens },
  model,
  windowTokens,
}: ModelSelection): Provider {
  const text = { text: true, audio: false, image: false, video: false, pdf: false };
  const description: Model = {
    id: model,
    providerID: id,
    name: model,
    status: "active",
    options: {},
    headers: {},
    release_date: "",
    api: { id: model, url: "", npm: "" },
    capabilities: {
      temperature: false,
      reasoning: true,
      attachment: true,
      toolcall: true,
      interleaved: false,
      input: { ...text, image: true, pdf: true },
      output: text,
    },
    cost: { input: 0, output: 0, cache: { read: 0, write: 0 } },
    limit: { context: windowTokens, output: maxOutputTokens },
  };
  return { id, name: id, source: "config", env: [], options: {}, models: { [model]: description } };
}
