import type { Todo, TodoStatus } from "../../proto/gen/qi/v1/types.ts";
import { type Line, oneLine, type Tone } from "./text.ts";

const BOXES: Record<TodoStatus, [string, Tone]> = {
  pending: ["[ ]", "normal"],
  in_progress: ["[>]", "strong"],
  done: ["[x]", "quiet"],
  dropped: ["[-]", "quiet"],
};

export function isOpen({ status }: Todo): boolean {
  return status === "pending" || status === "in_progress";
}

/** At most that many, from just before the one in hand. */
export function todoLines(todos: readonly Todo[], most: number): Line[] {
  const active = todos.findIndex(({ status }) => status === "in_progress");
  const top = Math.max(Math.min((active < 0 ? todos.findIndex(isOpen) : active) - 1, todos.length - most), 0);
  return todos.slice(top, top + most).map(({ title, status, note, depth }) => ({
    tone: BOXES[status][1],
    text: `  ${"  ".repeat(depth)}${BOXES[status][0]} ${oneLine(note ? `${title} · ${note}` : title)}`,
  }));
}
