import type { MemoryChange } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Memory } from "../../../../proto/gen/qi/v1/types.ts";
import { changeMemory, isCurrent } from "../../../client/memory.ts";
import { notice } from "../../../view/timeline.ts";
import type { Client } from "../client.ts";

const SCOPES = { project: "scopeProject", session: "scopeSession", user: "scopeUser" } as const;

/** With a text, keeps that for the project. */
export async function memory(client: Client, given: string): Promise<void> {
  const { qi, surface, thread, setup, invocation } = client;
  const place = { workspace: setup.workspace, session: thread.stored ? thread.id : "" };
  const change = async (wanted: Partial<MemoryChange> | undefined): Promise<void> => {
    if (!wanted) return;
    const changed = await changeMemory(qi, invocation.environment, { ...wanted, place });
    surface.print(notice(`${changed.id} (${describe(client, changed)}): ${changed.text}`, "good"));
  };
  if (given) return change({ verb: "add", text: given });
  const { memories } = await qi.retrying(() => qi.kernel.listMemories(place));
  const options = memories
    .filter(isCurrent)
    .sort((a, b) => Number(b.status === "proposed") - Number(a.status === "proposed"))
    .map((value) => ({ label: `${value.id} ${value.text}`, detail: describe(client, value), value }));
  const chosen = await surface.choose<Memory | "add">({
    title: client.say("memory"),
    options: [...options, { label: client.say("memoryAdd"), value: "add" }],
    searchable: true,
  });
  if (chosen) await change(await (chosen === "add" ? addition(client) : revision(client, chosen)));
}

function describe(client: Client, { scope, status, pinned }: Memory): string {
  return `${client.say(SCOPES[scope])}, ${client.say(pinned ? "memory.pinned" : `memory.${status}`)}`;
}

async function addition(client: Client): Promise<Partial<MemoryChange> | undefined> {
  const text = await client.surface.enter({ title: client.say("memoryText") });
  const options = (["project", "user", "session"] as const)
    .filter((each) => each !== "session" || client.thread.stored)
    .map((value) => ({ label: client.say(SCOPES[value]), value }));
  const scope = text && (await client.surface.choose({ title: client.say("memoryWhere"), options }));
  return scope ? { verb: "add", text, scope } : undefined;
}

async function revision(
  client: Client,
  { id, text, quote, status, pinned, scope }: Memory,
): Promise<Partial<MemoryChange> | undefined> {
  const verbs = [
    status === "proposed" && "accept",
    "correct",
    pinned ? "unpin" : "pin",
    scope !== "user" && "promote",
    "forget",
  ] as const;
  const verb = await client.surface.choose({
    title: id,
    body: [{ kind: "output", text }, ...(quote ? [notice(["memoryQuote", quote])] : [])],
    options: verbs.flatMap((value) => (value ? { label: client.say(`memory.${value}`), value } : [])),
  });
  if (verb !== "correct") return verb && { verb, id };
  const corrected = await client.surface.enter({ title: client.say("memoryText"), initial: text });
  return corrected ? { verb, id, text: corrected } : undefined;
}
