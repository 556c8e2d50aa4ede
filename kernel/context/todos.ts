// The work plan as a model is shown it.
import type { Todo, TodoStatus } from "../../proto/gen/qi/v1/types.ts";
import { isOpen } from "../core/state.ts";
import { clip, tokensOf } from "./tokens.ts";

const BOXES: Record<TodoStatus, string> = { pending: "[ ]", in_progress: "[>]", done: "[x]", dropped: "[-]" };

/** If it would be over `tokens`, only the open ones. */
export function checklist(todos: readonly Todo[], tokens: number): string {
  const lines = (some: readonly Todo[]): string =>
    some
      .map(({ title, status, note, depth }) => `${"  ".repeat(depth)}${BOXES[status]} ${title}${note && ` (${note})`}`)
      .join("\n");
  const [whole, open] = [lines(todos), todos.filter(isOpen)];
  if (tokensOf(whole) <= tokens) return whole;
  return `${clip(lines(open), tokens)}\n(and ${todos.length - open.length} closed)`.trim();
}
