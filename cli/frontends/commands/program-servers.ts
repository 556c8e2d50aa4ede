// The commands that let other programs in. Each loads its code only when it is typed.
import { type Command, InvalidArgumentError } from "commander";
import { SERVE_PORT, WEB_PORT } from "../../settings/choices.ts";
import type { Add } from "./invocation.ts";
import { capabilities, configOption, filled, withModelFlags } from "./options.ts";

export function addServerCommands(qi: Command, add: Add, reporting: Add): void {
  const listening = (command: Command, usual: number): Command =>
    command
      .option("--port <n>", "0 is any free one", port, usual)
      .option("--host <address>", "where to listen", filled, "127.0.0.1");
  const serve = reporting(
    qi,
    "serve",
    "serve this workspace over HTTP, to OpenCode's clients too",
    async (invocation) => (await import("./serve.ts")).serveCommand(invocation),
  );
  withModelFlags(listening(serve, SERVE_PORT)).option(
    "--ask <list>",
    "the grants that a client may approve",
    capabilities,
  );
  const web = reporting(qi, "web", "serve the read-only workbench, for a browser", async (invocation) =>
    (await import("./serve.ts")).webCommand(invocation),
  );
  listening(web, WEB_PORT).addOption(configOption());
  withModelFlags(
    add(qi, "acp", "be an editor's agent, over the Agent Client Protocol", async (invocation) =>
      (await import("../acp/agent.ts")).acpCommand(invocation),
    ),
  );
}

function port(value: string): number {
  if (/^\d+$/.test(value) && Number(value) <= 65_535) return Number(value);
  throw new InvalidArgumentError("Give a whole number from 0 to 65535.");
}
