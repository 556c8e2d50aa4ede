// The todos as the model is shown them.
import type { Todo, TodoStatus } from "../../proto/gen/qi/v1/types.ts";
import { isOpenTodo } from "../core/state.ts";
import { clip, tokensOf } from "../core/tokens.ts";

const BOXES: Record<TodoStatus, string> = { pending: "[ ]", in_progress: "[>]", done: "[x]", dropped: "[-]" };

/** If the whole list would take more than `tokens`, only the open todos are shown. */
export function formatTodos(todos: readonly Todo[], tokens: number): string {
  const whole = todos.map(formatTodo).join("\n");
  if (tokensOf(whole) <= tokens) return whole;
  const open = todos.filter(isOpenTodo);
  return `${clip(open.map(formatTodo).join("\n"), tokens)}\n(and ${todos.length - open.length} closed)`.trim();
}

function formatTodo({ title, status, note, depth }: Todo): string {
  return `${"  ".repeat(depth)}${BOXES[status]} ${title}${note && ` (${note})`}`;
}
