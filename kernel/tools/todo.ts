import * as z from "zod";
import type { Todo } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { formatTodos } from "../context/todos.ts";
import { isOpenTodo } from "../core/state.ts";
import { stemOf, wordsOf } from "../recall/terms.ts";
import { type Declared, defineTool, type Tool, type ToolOutcome } from "./tool.ts";

const MAX_TODOS = 500;
const MAX_LEVELS = 4;
const MAX_TITLE_CHARS = 300;
const MAX_NOTE_CHARS = 1000;
const SHOWN_TOKENS = 600;
/** A word whose length is between these two still matches with a typo of one letter. */
const MIN_TYPO_LETTERS = 6;
const MAX_TYPO_LETTERS = 20;
/** A call with more items than this has to give exact titles, since matching by words holds up the kernel. */
const MAX_LOOSE_MATCHES = 40;

/** Caches the forms of each title's words. */
const forms = new WeakMap<Todo, Set<string>[]>();

const OneLine = z
  .string()
  .trim()
  .overwrite((text) => text.replace(/\s+/g, " "));
const Item = z.strictObject({
  title: OneLine.min(1).max(MAX_TITLE_CHARS),
  // Other agents use this spelling, so models often send it.
  status: z
    .preprocess(
      (status) => (status === "completed" ? "done" : status),
      z.enum(["pending", "in_progress", "done", "dropped"]),
    )
    .optional(),
  note: OneLine.max(MAX_NOTE_CHARS).optional(),
  parent: OneLine.optional(),
});

export const todo: Tool = defineTool({
  name: "todo",
  description:
    "Keep a checklist for work of many steps. Send only new or changed items; one is matched by its title, and nests under the title in parent.",
  capability: "read",
  inOrder: true,
  parameters: z.strictObject({
    items: z.array(Item).max(MAX_TODOS),
    replace: z.boolean().optional().describe("Start a new list"),
  }),
  declare: ({ items, replace = false }): Declared => ({
    summary: items.map(({ title }) => title).join(", "),
    run({ session: { ledger } }): ToolOutcome {
      const todos = reviseTodos(replace ? [] : ledger.todos, items);
      return {
        output: formatTodos(todos, SHOWN_TOKENS) || "No todos.",
        events: [{ $case: "todosUpdated", value: { todos } }],
      };
    },
  }),
});

export function reviseTodos(before: readonly Todo[], items: readonly z.infer<typeof Item>[]): Todo[] {
  const todos = before.map((each) => ({ ...each }));
  const earlier = new Set(todos);
  for (const { title, status, note, parent } of items) {
    const above = parent ? findTodo(todos, parent, items.length <= MAX_LOOSE_MATCHES ? todos : []) : undefined;
    if (parent && !above)
      throw new Refusal(`Nothing changed: there is no todo "${parent}". List a parent before its items.`);
    const among = above ? descendantsOf(todos, above) : todos;
    // A new todo may well resemble an old one, so only a report of progress is matched loosely.
    const moved = status !== undefined && status !== "pending";
    const mayMatchLoosely = (moved || (note && !status)) && items.length <= MAX_LOOSE_MATCHES;
    const known = findTodo(among, title, mayMatchLoosely ? among.filter((each) => earlier.has(each)) : []);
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
    for (const item of descendantsOf(todos, each).filter(isOpenTodo)) item.status = "dropped";
  const early = todos.find((each) => each.status === "done" && descendantsOf(todos, each).some(isOpenTodo));
  if (early) throw new Refusal(`Nothing changed: "${early.title}" cannot be done while items under it are open.`);
  return todos;
}

function descendantsOf(todos: readonly Todo[], parent: Todo): Todo[] {
  const rest = todos.slice(todos.indexOf(parent) + 1);
  const end = rest.findIndex(({ depth }) => depth <= parent.depth);
  return end < 0 ? rest : rest.slice(0, end);
}

/** Finds a todo by its title, an open one first. Failing that, it takes an open one of `loose` that has all the words. */
function findTodo(todos: readonly Todo[], title: string, loose: readonly Todo[]): Todo | undefined {
  const exact = todos.filter((each) => each.title.toLowerCase() === title.toLowerCase());
  if (exact.length > 0) return exact.find(isOpenTodo) ?? exact[0];
  const words = wordsOf(title).map(formsOf);
  const best = loose.filter(isOpenTodo).filter((each) => {
    const own = forms.get(each) ?? wordsOf(each.title).map(formsOf);
    forms.set(each, own);
    const has = (word: Set<string>): boolean => own.some((other) => [...word].some((form) => other.has(form)));
    return words.length > 0 && words.length * 3 >= own.length && words.every(has);
  });
  if (best.length > 1)
    throw new Refusal(
      `Nothing changed: "${title}" could be ${best
        .slice(0, 3)
        .map((each) => `"${each.title}"`)
        .join(" or ")}.`,
    );
  return best[0];
}

/** Two words match if they share a form: their stem, or what is left without one letter. */
function formsOf(word: string): Set<string> {
  if (/\d/.test(word)) return new Set([word]);
  const shortened =
    word.length < MIN_TYPO_LETTERS || word.length > MAX_TYPO_LETTERS
      ? []
      : [...word].map((_, at) => word.slice(0, at) + word.slice(at + 1));
  return new Set([stemOf(word), ...[word, ...shortened].map((form) => `~${form}`)]);
}
