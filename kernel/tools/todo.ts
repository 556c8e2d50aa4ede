import * as z from "zod";
import type { Todo } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { checklist } from "../context/todos.ts";
import { isOpen } from "../core/state.ts";
import { stemOf, wordsOf } from "../recall/terms.ts";
import { type Declared, defineTool, type Outcome, type Tool } from "./tool.ts";

const MAX_TODOS = 500;
const MAX_LEVELS = 4;
const MAX_TITLE_CHARS = 300;
const MAX_NOTE_CHARS = 1000;
const SHOWN_TOKENS = 600;
/** Words this long may differ by a letter, or in their endings. */
const MIN_LOOSE_LETTERS = 4;

const Line = z
  .string()
  .trim()
  .overwrite((text) => text.replace(/\s+/g, " "));
const Item = z.strictObject({
  title: Line.min(1).max(MAX_TITLE_CHARS),
  // Other agents' word for it, which models have learned.
  status: z
    .preprocess(
      (status) => (status === "completed" ? "done" : status),
      z.enum(["pending", "in_progress", "done", "dropped"]),
    )
    .optional(),
  note: Line.max(MAX_NOTE_CHARS).optional(),
  parent: Line.optional(),
});

export const todo: Tool = defineTool({
  name: "todo",
  description:
    "Keep a checklist for work of many steps. Send only new or changed items; one is matched by its title, and nests under the title in parent.",
  inOrder: true,
  parameters: z.strictObject({
    items: z.array(Item).max(MAX_TODOS),
    replace: z.boolean().optional().describe("Start a new list"),
  }),
  declare: ({ items, replace = false }): Declared => ({
    summary: items.map(({ title }) => title).join(", "),
    run({ ledger }): Outcome {
      const todos = revise(replace ? [] : ledger.todos, items);
      return {
        output: checklist(todos, SHOWN_TOKENS) || "No todos.",
        events: [{ $case: "todosUpdated", value: { todos } }],
      };
    },
  }),
});

export function revise(before: readonly Todo[], items: readonly z.infer<typeof Item>[]): Todo[] {
  const todos = before.map((each) => ({ ...each }));
  const earlier = new Set(todos);
  for (const { title, status, note, parent } of items) {
    const above = parent ? find(todos, parent, todos) : undefined;
    if (parent && !above)
      throw new Refusal(`Nothing changed: there is no todo "${parent}". List a parent before its items.`);
    const among = above ? below(todos, above) : todos;
    // A new todo may well resemble an old one, so only news of progress is matched loosely.
    const moved = status !== undefined && status !== "pending";
    const known = find(among, title, moved || (note && !status) ? among.filter((each) => earlier.has(each)) : []);
    if (known) Object.assign(known, { status: status ?? known.status, note: note ?? known.note });
    else {
      const depth = above ? above.depth + 1 : 0;
      if (depth >= MAX_LEVELS) throw new Refusal(`Nothing changed: todos nest ${MAX_LEVELS} levels at most.`);
      const at = above ? todos.indexOf(above) + among.length + 1 : todos.length;
      todos.splice(at, 0, { title, status: status ?? "pending", note: note ?? "", depth });
    }
  }
  if (todos.length > MAX_TODOS)
    throw new Refusal(`Nothing changed: a list has ${MAX_TODOS} todos at most. Use replace.`);
  for (const each of todos.filter(({ status }) => status === "dropped"))
    for (const item of below(todos, each).filter(isOpen)) item.status = "dropped";
  const early = todos.find((each) => each.status === "done" && below(todos, each).some(isOpen));
  if (early) throw new Refusal(`Nothing changed: "${early.title}" cannot be done while items under it are open.`);
  return todos;
}

function below(todos: readonly Todo[], parent: Todo): Todo[] {
  const rest = todos.slice(todos.indexOf(parent) + 1);
  const end = rest.findIndex(({ depth }) => depth <= parent.depth);
  return end < 0 ? rest : rest.slice(0, end);
}

/** By its title, or else among `loose` by all the words of the shorter title. An open one goes first. */
function find(todos: readonly Todo[], title: string, loose: readonly Todo[]): Todo | undefined {
  const exact = todos.filter((each) => each.title.toLowerCase() === title.toLowerCase());
  if (exact.length > 0) return exact.find(isOpen) ?? exact[0];
  const words = wordsOf(title);
  const within = (some: string[], all: string[]): boolean =>
    some.length > 0 && some.length * 3 >= all.length && some.every((word) => all.some((other) => alike(word, other)));
  const near = loose.filter((each) => [wordsOf(each.title)].some((own) => within(words, own) || within(own, words)));
  const best = near.some(isOpen) ? near.filter(isOpen) : near;
  if (best.length > 1)
    throw new Refusal(
      `Nothing changed: "${title}" could be ${best
        .slice(0, 3)
        .map((each) => `"${each.title}"`)
        .join(" or ")}.`,
    );
  return best[0];
}

function alike(a: string, b: string): boolean {
  if (a === b || /\d/.test(a + b) || Math.min(a.length, b.length) < MIN_LOOSE_LETTERS) return a === b;
  const slips = (word: string): string[] => [word, ...[...word].map((_, at) => word.slice(0, at) + word.slice(at + 1))];
  return (
    stemOf(a) === stemOf(b) ||
    (Math.min(a.length, b.length) > MIN_LOOSE_LETTERS && slips(a).some((each) => slips(b).includes(each)))
  );
}
