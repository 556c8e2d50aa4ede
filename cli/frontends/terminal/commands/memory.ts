// The /memory command, which lists, adds and revises what Qi remembers. A "proposed" memory is one that the model
// suggested. Every Run is told the "pinned" ones. To "promote" a memory moves it to the next wider scope.

import type { MemoryChange } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Memory } from "../../../../proto/gen/qi/v1/types.ts";
import { changeMemory, isCurrent } from "../../../client/memory.ts";
import { type Entry, notice } from "../../../view/entries.ts";
import type { ClientContext } from "../context.ts";

const SCOPES = { project: "scopeProject", session: "scopeSession", user: "scopeUser" } as const;

type Change = Partial<MemoryChange>;

/** With an argument, this saves it as a project memory. Without one, it lists the memories, proposed ones first. */
export async function memoryCommand(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui, session, setup, launch } = client;
  const place = { workspace: setup.workspace, session: session.isStored ? session.id : "" };
  const apply = async (change: Change): Promise<void> => {
    const memory = await changeMemory(qi, launch.environment, { ...change, place });
    ui.print(notice(`${memory.id} (${describeMemory(client, memory)}): ${memory.text}`, "good"));
  };
  if (argument) return apply({ verb: "add", text: argument });
  const { memories } = await qi.retrying(() => qi.kernel.listMemories(place));
  const options = memories
    .filter(isCurrent)
    .sort((a, b) => Number(b.status === "proposed") - Number(a.status === "proposed"))
    .map((value) => ({ label: `${value.id} ${value.text}`, detail: describeMemory(client, value), value }));
  const chosen = await ui.choose<Memory | "add">({
    title: client.say("memory"),
    options: [...options, { label: client.say("memoryAdd"), value: "add" }],
    searchable: true,
  });
  if (!chosen) return;
  const change = chosen === "add" ? await askForNewMemory(client) : await askForRevision(client, chosen);
  if (change) await apply(change);
}

function describeMemory(client: ClientContext, { scope, status, pinned }: Memory): string {
  return `${client.say(SCOPES[scope])}, ${client.say(pinned ? "memory.pinned" : `memory.${status}`)}`;
}

async function askForNewMemory({ ui, session, say }: ClientContext): Promise<Change | undefined> {
  const text = await ui.askForText({ title: say("memoryText") });
  if (!text) return undefined;
  const scopes: (keyof typeof SCOPES)[] = ["project", "user"];
  if (session.isStored) scopes.push("session");
  const options = scopes.map((value) => ({ label: say(SCOPES[value]), value }));
  const scope = await ui.choose({ title: say("memoryWhere"), options });
  return scope ? { verb: "add", text, scope } : undefined;
}

async function askForRevision({ ui, say }: ClientContext, memory: Memory): Promise<Change | undefined> {
  const { id, text, quote, status, pinned, scope } = memory;
  const verbs: ("accept" | "correct" | "pin" | "unpin" | "promote" | "forget")[] = [];
  if (status === "proposed") verbs.push("accept");
  verbs.push("correct", pinned ? "unpin" : "pin");
  if (scope !== "user") verbs.push("promote");
  verbs.push("forget");
  const body: Entry[] = [{ kind: "output", text }];
  if (quote) body.push(notice(["memoryQuote", quote]));
  const options = verbs.map((value) => ({ label: say(`memory.${value}`), value }));
  const verb = await ui.choose({ title: id, body, options });
  if (!verb) return undefined;
  if (verb !== "correct") return { verb, id };
  const corrected = await ui.askForText({ title: say("memoryText"), initial: text });
  return corrected ? { verb, id, text: corrected } : undefined;
}
