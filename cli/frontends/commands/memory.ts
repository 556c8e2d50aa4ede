import type { MemoryChangeVerb, MemoryQuery } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Memory } from "../../../proto/gen/qi/v1/types.ts";
import { changeMemory, isCurrent } from "../../client/memory.ts";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { fileLayers, resolveSettings } from "../../settings/settings.ts";
import { json, oneLine, table } from "../../view/text.ts";
import { type Invocation, print, warn, withQi } from "./invocation.ts";

const MAX_SHOWN_CHARS = 2000;

export function listMemoryCommand(invocation: Invocation): Promise<undefined> {
  const { flags } = invocation;
  return withQi(invocation, async (qi) => {
    const { memories } = await qi.retrying(() => qi.kernel.listMemories(placeOf(invocation)));
    const shown = memories.filter(
      (each) => (flags.all || isCurrent(each)) && each.scope === (flags.scope ?? each.scope),
    );
    if (flags.json) return print(json(shown));
    if (shown.length === 0) return print('Nothing is remembered here. To add something: qi memory add "TEXT"');
    const rows = shown.flatMap((memory) => [
      [memory.id, memory.scope, stateOf(memory), oneLine(memory.text, MAX_SHOWN_CHARS)],
      ...(memory.quote
        ? [
            [
              "",
              "",
              "",
              oneLine(`the model's, from ${memory.quotesUser ? "your" : "a tool's"} words: "${memory.quote}"`, 300),
            ],
          ]
        : []),
    ]);
    print(table([["ID", "SCOPE", "STATE", "TEXT"], ...rows]));
    const waiting = shown.find(({ status }) => status === "proposed");
    return waiting && print(`\nA proposal counts once you accept it: qi memory accept ${waiting.id}`);
  });
}

export function changeMemoryCommand(
  verb: MemoryChangeVerb,
): (invocation: Invocation, ...args: string[]) => Promise<undefined> {
  return async (invocation, first, second) => {
    const { flags, environment } = invocation;
    const [place, scope] = [placeOf(invocation), flags.scope ?? (flags.session ? "session" : "project")];
    const { memory: enabled } = resolveSettings(
      await fileLayers(pathsOf(invocation, place.workspace)),
      place.workspace,
      environment,
    );
    const given = verb === "add" ? { text: first } : { id: first, text: verb === "correct" ? second : "" };
    const change = { ...given, place, scope, verb } as const;
    const memory = await withQi(invocation, (qi) => changeMemory(qi, environment, change));
    if (!enabled) warn("memory.enabled is false, so no Run here is told of it.");
    return print(
      flags.json
        ? json(memory)
        : oneLine(`${memory.id} (${memory.scope}, ${stateOf(memory)}): ${memory.text}`, MAX_SHOWN_CHARS),
    );
  };
}

function placeOf(invocation: Invocation): MemoryQuery {
  return { workspace: workspaceOf(invocation), session: invocation.flags.session ?? "" };
}

function stateOf({ pinned, status }: Memory): string {
  return pinned ? "pinned" : status;
}
