import type { Todo, TodoStatus } from "../../proto/gen/qi/v1/types.ts";
import { type Line, oneLine, type Tone } from "./text.ts";

const CHECKBOXES: Record<TodoStatus, [string, Tone]> = {
  pending: ["[ ]", "normal"],
  in_progress: ["[>]", "strong"],
  done: ["[x]", "quiet"],
  dropped: ["[-]", "quiet"],
};

export function isOpen({ status }: Todo): boolean {
  return status === "pending" || status === "in_progress";
}

/** Draws at most `maxLines` todos. If they do not all fit, it starts just before the current one. */
export function drawTodos(todos: readonly Todo[], maxLines: number): Line[] {
  const inProgress = todos.findIndex(({ status }) => status === "in_progress");
  const current = inProgress < 0 ? todos.findIndex(isOpen) : inProgress;
  const latestStart = todos.length - maxLines;
  const start = Math.max(Math.min(current - 1, latestStart), 0);
  return todos.slice(start, start + maxLines).map(({ title, status, note, depth }) => {
    const [box, tone] = CHECKBOXES[status];
    const text = oneLine(note ? `${title} · ${note}` : title);
    return { tone, text: `  ${"  ".repeat(depth)}${box} ${text}` };
  });
}
