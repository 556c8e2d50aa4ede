// The commands for skills, workflows, MCP servers and packages. Those with large libraries load when they are typed.
import { type Command, Option } from "commander";
import { EFFECTS } from "../../client/mcp.ts";
import {
  draftSkillCommand,
  extensionsCommand,
  listSkillsCommand,
  listWorkflowsCommand,
  runWorkflowCommand,
} from "./extensions.ts";
import type { Add } from "./invocation.ts";
import {
  configOption,
  detachOption,
  filled,
  imageOption,
  milliseconds,
  repeated,
  sandboxOption,
  wholeNumber,
  withSessionFlags,
} from "./options.ts";

const HOUR_MS = 3_600_000;
const mcp = (): Promise<typeof import("./mcp.ts")> => import("./mcp.ts");
const packages = (): Promise<typeof import("./packages.ts")> => import("./packages.ts");

export function addExtensionCommands(qi: Command, reporting: Add): void {
  reporting(
    qi,
    "extensions",
    "list the instructions, skills, hooks and more that apply here",
    extensionsCommand,
  ).addOption(configOption());
  const skills = qi.command("skills").description("list skills, or have the model draft one");
  reporting(skills, "list", "list the skills that apply here", listSkillsCommand).addOption(configOption());
  withSessionFlags(
    reporting(skills, "draft <text>", "have the model write one in .agents/skills; grants write", draftSkillCommand),
  );
  const workflow = qi.command("workflow").description("list and run workflows");
  reporting(workflow, "list", "list the workflows that apply here", listWorkflowsCommand).addOption(configOption());
  withSessionFlags(
    reporting(workflow, "run <name> <prompt>", "do a task by one, headless", runWorkflowCommand),
  ).addOption(detachOption());
  addServerCommands(qi.command("mcp").description("add MCP servers, and bind what they offer"), reporting);
  addPackageCommands(qi, reporting);
}

function addServerCommands(parent: Command, reporting: Add): void {
  reporting(
    parent,
    "add <name> <url-or-command...>",
    "start a server and list what it offers; put -- before a command",
    async (invocation, name: string, words: string[]) => (await mcp()).addServerCommand(invocation, name, words),
  )
    .addOption(scopeOption("for you everywhere, or in this project's .qi (default: user)"))
    .option("-e, --env <name[=value]>", "a variable for this server alone; may repeat", repeated(filled))
    .option("-H, --header <name: value>", "send this header; may repeat", repeated(filled))
    .option("--sse", "use the older SSE transport")
    .option("--in-workspace", "start it in the workspace, whose files can then choose its code")
    .option("--timeout <duration>", "how long a call may take (default 2m)", milliseconds(HOUR_MS))
    .option("--client-id <id>", "an OAuth client that is already registered, or the URL of its metadata", filled)
    .option("--client-secret <secret>", "that client's secret", filled)
    .option("--private-key <file>", "that client's key, as PEM; no person logs in", filled)
    .option("--machine", "log in with the client's secret, without a person")
    .option("--callback-port <n>", "the loopback port that a login comes back to", wholeNumber(65_535));
  reporting(
    parent,
    "list [server]",
    "list the servers, or what one offers; starts none",
    async (invocation, name: string) => (await mcp()).listServersCommand(invocation, name),
  );
  reporting(
    parent,
    "bind <server> [names...]",
    "let the model use these, or all, as they are now",
    async (invocation, name: string, names: string[]) => (await mcp()).bindCommand(invocation, name, names),
  )
    .addOption(
      new Option("--effect <effect>", "what a call needs (default: execute, or network for a URL)").choices(EFFECTS),
    )
    .option("-y, --yes", "do not ask");
  reporting(
    parent,
    "unbind <server> [names...]",
    "take these, or all, away from the model",
    async (invocation, name: string, names: string[]) => (await mcp()).unbindCommand(invocation, name, names),
  );
  reporting(
    parent,
    "refresh <server>",
    "list it again, with its variables as they are now",
    async (invocation, name: string) => (await mcp()).refreshCommand(invocation, name),
  );
  reporting(parent, "login <server>", "log in to it anew", async (invocation, name: string) =>
    (await mcp()).refreshCommand(invocation, name, true),
  );
  reporting(
    parent,
    "remove <server>",
    "delete it, with its bindings, secrets and login",
    async (invocation, name: string) => (await mcp()).removeServerCommand(invocation, name),
  );
  for (const command of parent.commands) {
    command.addOption(configOption());
    if (["add", "bind", "refresh"].includes(command.name()))
      command.addOption(sandboxOption()).addOption(imageOption());
    if (["bind", "refresh", "login"].includes(command.name()))
      command.option("--env <name>", "give a package's server this variable; may repeat", repeated(filled));
  }
}

function addPackageCommands(qi: Command, reporting: Add): void {
  const install = reporting(
    qi,
    "install [source]",
    "install npm:NAME@VERSION, git:URL#COMMIT or local:PATH; alone, what the locks name",
    async (invocation, source: string) => (await packages()).installCommand(invocation, source),
  )
    .addOption(scopeOption("yours, or this project's, with a lock in .qi (default for a new one: user)"))
    .option("-y, --yes", "do not ask");
  reporting(install, "list", "list the packages", async (invocation) =>
    (await packages()).listPackagesCommand(invocation),
  );
  reporting(install, "update [id]", "fetch one, or all, again as they were asked for", async (invocation, id: string) =>
    (await packages()).updateCommand(invocation, id),
  );
  reporting(install, "remove <id>", "remove one", async (invocation, id: string) =>
    (await packages()).removeCommand(invocation, id),
  );
}

function scopeOption(description: string): Option {
  return new Option("--scope <scope>", description).choices(["user", "project"]);
}
