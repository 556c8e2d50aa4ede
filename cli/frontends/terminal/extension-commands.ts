// What extensions add to the terminal client: slash commands, and notices that are each given once.

import { Mcp } from "../../client/mcp.ts";
import { untrustedOf } from "../../settings/extensions/discover.ts";
import { expandPrompt, SLASH } from "../../settings/extensions/templates.ts";
import { countOf } from "../../view/mcp.ts";
import { notice } from "../../view/timeline.ts";
import type { Client } from "./client.ts";
import { findCommand } from "./commands/index.ts";
import type { Message } from "./surface.ts";

export interface Addition {
  name: string;
  description: string;
  takes?: string;
}

export class Additions {
  readonly #client: Client;
  readonly #told = new Set<string>();
  /** The servers' bound prompts. */
  #prompts: Addition[] = [];

  constructor(client: Client) {
    this.#client = client;
  }

  get mcp(): Mcp {
    const { qi, setup, invocation } = this.#client;
    return new Mcp(qi, setup.workspace, setup.settings(), invocation.environment);
  }

  /** None takes the place of one of Qi's own. */
  get commands(): Addition[] {
    const { prompts, skills } = this.#client.setup.found;
    const all = [...prompts, ...skills.map(({ name, about }) => ({ name, description: about })), ...this.#prompts];
    return all.filter(({ name }, index) => !findCommand(name) && all.findIndex((each) => each.name === name) === index);
  }

  /** The message goes back to the person if that fails. */
  async expand(message: Message): Promise<string | undefined> {
    const { setup, surface } = this.#client;
    if (!SLASH.test(message.text)) return undefined;
    // A mistake in a file is reported when the Run starts.
    await setup.reload().catch(() => {});
    return this.expanded(message.text).catch((error: unknown) => {
      surface.offer(message);
      throw error;
    });
  }

  /** Nothing, unless it names a template or a skill. */
  expanded(text: string): Promise<string | undefined> {
    return expandPrompt(this.#client.setup.found, text, this.mcp);
  }

  async notice(): Promise<void> {
    const client = this.#client;
    const { found } = client.setup;
    const catalogs = await Promise.all(
      found.servers.map(async (server) => [server.name, await this.mcp.catalog(server)] as const),
    );
    this.#prompts = catalogs.flatMap(([server, { entries }]) =>
      entries.flatMap(({ item, state }) =>
        item?.kind === "prompt" && state === "bound" ? { ...item, name: `${server}:${item.name.toLowerCase()}` } : [],
      ),
    );
    const waiting = catalogs.filter(
      ([, catalog]) => countOf(catalog, "bound") === 0 || countOf(catalog, "changed") > 0,
    );
    const news = [
      ...found.problems,
      ...untrustedOf(found).map(({ name }) => client.say("notTrusted", name)),
      ...(waiting.length > 0 ? [client.say("serversWait", waiting.map(([name]) => name).join(", "))] : []),
    ];
    for (const text of news.filter((each) => !this.#told.has(each))) {
      this.#told.add(text);
      client.surface.print(notice(text, "caution"));
    }
  }
}
