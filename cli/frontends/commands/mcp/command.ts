// Declares `qi mcp`. The handlers are loaded lazily, to keep start-up fast.

import { type Command, Option } from "commander";
import { MCP_CAPABILITIES } from "../../../client/mcp.ts";
import { type CommandGroup, loadLazily } from "../command-group.ts";
import { createDurationParser, createWholeNumberParser, parseText, repeatable } from "../flag-values.ts";
import { addSettingFlags } from "../setting-flags.ts";
import { scopeOption } from "../shared-options.ts";

const HOUR_MS = 3_600_000;

const load = (): Promise<typeof import("./handlers.ts")> => import("./handlers.ts");

export function declareMcpCommands(qi: CommandGroup): void {
  const mcp = qi.addGroup("mcp", "add MCP servers, and choose which of their tools the model may use");
  const add = mcp.add(
    "add <name> <url-or-command...>",
    "add a server by its URL or command, and list what it offers; put -- before a command",
    loadLazily(load, (handlers) => handlers.addServerCommand),
  );
  addDeclarationFlags(add);
  mcp.add(
    "list [server]",
    "list the servers, or what one offers, without starting any",
    loadLazily(load, (handlers) => handlers.listServersCommand),
    { isDefault: true },
  );
  const bind = mcp
    .add(
      "bind <server> [names...]",
      "let the model use the named tools of a server, or all of them, as they are now",
      loadLazily(load, (handlers) => handlers.bindCommand),
    )
    .addOption(
      new Option("--effect <effect>", "the grant that a call needs (default: execute, or network for a URL)").choices(
        MCP_CAPABILITIES,
      ),
    )
    .option("-y, --yes", "do not ask for confirmation");
  mcp.add(
    "unbind <server> [names...]",
    "stop the model from using the named tools of a server, or all of them",
    loadLazily(load, (handlers) => handlers.unbindCommand),
  );
  const refresh = mcp.add(
    "refresh <server>",
    "ask a server again what it offers, with its variables as they are now",
    loadLazily(load, (handlers) => handlers.refreshCommand),
  );
  const login = mcp.add(
    "login <server>",
    "log in to a server again",
    loadLazily(load, (handlers) => handlers.serverLoginCommand),
  );
  mcp.add(
    "remove <server>",
    "remove a server, with its bindings, secrets and login",
    loadLazily(load, (handlers) => handlers.removeServerCommand),
  );
  for (const command of mcp.command.commands) addSettingFlags(command, "config");
  for (const command of [add, bind, refresh]) addSettingFlags(command, "sandbox", "image");
  for (const command of [bind, refresh, login])
    command.option("--env <name>", "give a package's server this variable; may repeat", repeatable(parseText));
}

function addDeclarationFlags(add: Command): void {
  add
    .addOption(scopeOption("add it for all your projects, or to this project's .qi (default: user)"))
    .option("-e, --env <name[=value]>", "give this variable to this server alone; may repeat", repeatable(parseText))
    .option("-H, --header <name: value>", "send this header; may repeat", repeatable(parseText))
    .option("--sse", "use the older SSE transport")
    .option("--in-workspace", "start the server in the workspace, where it may load the repository's code")
    .option("--timeout <duration>", "how long a call may take (default 2m)", createDurationParser(HOUR_MS))
    .option("--client-id <id>", "an OAuth client that is already registered, or the URL of its metadata", parseText)
    .option("--client-secret <secret>", "that client's secret", parseText)
    .option("--private-key <file>", "that client's private key, as PEM, for logging in without a person", parseText)
    .option("--machine", "log in with the client's secret, without a person")
    .option("--callback-port <n>", "the loopback port that a login comes back to", createWholeNumberParser(65_535));
}
