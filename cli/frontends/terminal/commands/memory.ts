import type { MemoryChange } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Memory } from "../../../../proto/gen/qi/v1/types.ts";
import { changeMemory, isCurrent } from "../../../client/memory.ts";
import { notice } from "../../../view/entries.ts";
import type { ClientContext } from "../context.ts";

const SCOPES = { project: "scopeProject", session: "scopeSession", user: "scopeUser" } as const;

/** With a text, keeps that for the project. */
export async function memoryCommand(client: ClientContext, given: string): Promise<void> {
  const { qi, ui, session, setup, launch } = client;
  const place = { workspace: setup.workspace, session: session.isStored ? session.id : "" };
  const change = async (wanted: Partial<MemoryChange> | undefined): Promise<void> => {
    if (!wanted) return;
    const changed = await changeMemory(qi, launch.environment, { ...wanted, place });
    ui.print(notice(`${changed.id} (${describe(client, changed)}): ${changed.text}`, "good"));
  };
  if (given) return change({ verb: "add", text: given });
  const { memories } = await qi.retrying(() => qi.kernel.listMemories(place));
  const options = memories
    .filter(isCurrent)
    .sort((a, b) => Number(b.status === "proposed") - Number(a.status === "proposed"))
    .map((value) => ({ label: `${value.id} ${value.text}`, detail: describe(client, value), value }));
  const chosen = await ui.choose<Memory | "add">({
    title: client.say("memory"),
    options: [...options, { label: client.say("memoryAdd"), value: "add" }],
    searchable: true,
  });
  if (chosen) await change(await (chosen === "add" ? addition(client) : revision(client, chosen)));
}

function describe(client: ClientContext, { scope, status, pinned }: Memory): string {
  return `${client.say(SCOPES[scope])}, ${client.say(pinned ? "memory.pinned" : `memory.${status}`)}`;
}

async function addition(client: ClientContext): Promise<Partial<MemoryChange> | undefined> {
  const text = await client.ui.enter({ title: client.say("memoryText") });
  const options = (["project", "user", "session"] as const)
    .filter((each) => each !== "session" || client.session.isStored)
    .map((value) => ({ label: client.say(SCOPES[value]), value }));
  const scope = text && (await client.ui.choose({ title: client.say("memoryWhere"), options }));
  return scope ? { verb: "add", text, scope } : undefined;
}

async function revision(
  client: ClientContext,
  { id, text, quote, status, pinned, scope }: Memory,
): Promise<Partial<MemoryChange> | undefined> {
  const verbs = [
    status === "proposed" && "accept",
    "correct",
    pinned ? "unpin" : "pin",
    scope !== "user" && "promote",
    "forget",
  ] as const;
  const verb = await client.ui.choose({
    title: id,
    body: [{ kind: "output", text }, ...(quote ? [notice(["memoryQuote", quote])] : [])],
    options: verbs.flatMap((value) => (value ? { label: client.say(`memory.${value}`), value } : [])),
  });
  if (verb !== "correct") return verb && { verb, id };
  const corrected = await client.ui.enter({ title: client.say("memoryText"), initial: text });
  return corrected ? { verb, id, text: corrected } : undefined;
}
