// What extensions add to the terminal client: slash commands, and notices that are each given once.

import { logIfBug } from "../../client/errors.ts";
import { createMcpClient } from "../../client/mcp.ts";
import { expandPrompt, SLASH_COMMAND } from "../../client/templates.ts";
import { listUntrustedFiles } from "../../settings/extensions/found.ts";
import { notice } from "../../view/entries.ts";
import { countInState } from "../../view/mcp.ts";
import { findCommand } from "./commands/index.ts";
import type { ClientContext, ExtensionCommand, ExtensionContext } from "./context.ts";
import type { Message } from "./ui.ts";

export class ExtensionCommands implements ExtensionContext {
  readonly #client: ClientContext;
  readonly #told = new Set<string>();
  /** The servers' bound prompts. */
  #prompts: ExtensionCommand[] = [];

  constructor(client: ClientContext) {
    this.#client = client;
  }

  /** None takes the place of one of Qi's own. */
  get commands(): ExtensionCommand[] {
    const { prompts, skills } = this.#client.setup.extensions;
    const all = [...prompts, ...skills.map(({ name, about }) => ({ name, description: about })), ...this.#prompts];
    return all.filter(({ name }, index) => !findCommand(name) && all.findIndex((each) => each.name === name) === index);
  }

  /** The message goes back to the person if that fails. */
  async expand(message: Message): Promise<string | undefined> {
    const { qi, setup, ui } = this.#client;
    if (!SLASH_COMMAND.test(message.text)) return undefined;
    // A mistake in a file is reported when the Run starts.
    await setup.reload().catch(logIfBug);
    return expandPrompt(qi, setup, message.text).catch((error: unknown) => {
      ui.returnToDraft(message);
      throw error;
    });
  }

  async refresh(): Promise<void> {
    const client = this.#client;
    const { extensions } = client.setup;
    const catalogs = await Promise.all(
      extensions.servers.map(
        async (server) => [server.name, await createMcpClient(client.qi, client.setup).catalog(server)] as const,
      ),
    );
    this.#prompts = catalogs.flatMap(([server, { entries }]) =>
      entries.flatMap(({ item, state }) =>
        item?.kind === "prompt" && state === "bound" ? { ...item, name: `${server}:${item.name.toLowerCase()}` } : [],
      ),
    );
    const waiting = catalogs.filter(
      ([, catalog]) => countInState(catalog, "bound") === 0 || countInState(catalog, "changed") > 0,
    );
    const news = [
      ...extensions.problems,
      ...listUntrustedFiles(extensions).map(({ name }) => client.say("notTrusted", name)),
      ...(waiting.length > 0 ? [client.say("serversWait", waiting.map(([name]) => name).join(", "))] : []),
    ];
    for (const text of news.filter((each) => !this.#told.has(each))) {
      this.#told.add(text);
      client.ui.print(notice(text, "caution"));
    }
  }
}
