// What the runtime reminds the model of between Steps. A reminder is appended, so it costs no cache.
import { Reminder, type ReminderTopic } from "../../proto/gen/qi/v1/events.ts";
import type { Todo } from "../../proto/gen/qi/v1/types.ts";
import { fromRuntime } from "../core/notes.ts";
import { type Body, isOpen, type RunState } from "../core/state.ts";
import type { Stall } from "./progress.ts";
import { checklist } from "./todos.ts";

const TODOS_EVERY_STEPS = 20;
const TODOS_TOKENS = 400;
/** Of a budget, and of the size at which the context is compacted. */
const CLOSING = 0.8;
const FILLING = 0.85;
/** A shorter budget has only the warning before its last Step. */
const MIN_WARNED_STEPS = 20;
const FINISH = "Finish what matters most, and leave the work in a state that you can hand over.";

export interface Situation {
  run: RunState;
  todos: readonly Todo[];
  /** How near the context is to being compacted, from 0 to 1. */
  fullness: number;
  nowMs: number;
}

export class Reminders {
  private given = new Set<ReminderTopic>();
  private stepsSinceTodos = 0;

  add(body: Body): void {
    if (body.$case === "runStarted" || body.$case === "runResumed")
      [this.given, this.stepsSinceTodos] = [new Set([...this.given].filter((topic) => topic === "context")), 0];
    if (body.$case === "stepCompleted") this.stepsSinceTodos += 1;
    if (body.$case === "stepReminded") this.given.add(body.value.topic);
    if (body.$case === "contextCompacted" && body.value.afterTokens < FILLING * body.value.beforeTokens)
      this.given.delete("context");
    if (body.$case === "todosUpdated" || (body.$case === "stepReminded" && body.value.topic === "todos"))
      this.stepsSinceTodos = 0;
  }

  due({ run, todos, fullness, nowMs }: Situation): Reminder[] {
    const { maxSteps = 0, maxCostUsd = 0, maxTimeMs = 0 } = run.settings.options ?? {};
    const [steps, spent, leftMs] = [run.lastStep - run.steps, run.spentUsd ?? 0, run.settings.deadlineMs - nowMs];
    const once = (topic: ReminderTopic, holds: boolean, text: string): Reminder[] =>
      holds && !this.given.has(topic) ? [reminder(topic, text)] : [];
    const forgotten = this.stepsSinceTodos >= TODOS_EVERY_STEPS && run.nudgedAt !== undefined && todos.some(isOpen);
    return [
      ...(forgotten
        ? [reminder("todos", `Your todos; update any that has moved:\n${checklist(todos, TODOS_TOKENS)}`)]
        : []),
      ...once(
        "context",
        fullness >= FILLING,
        "The context is filling, and old output will soon be pruned. Carry on; put what you must not lose in a todo's note.",
      ),
      ...once(
        "steps",
        maxSteps >= MIN_WARNED_STEPS && steps <= maxSteps * (1 - CLOSING),
        `${steps} steps are left. ${FINISH}`,
      ),
      ...once(
        "cost",
        maxCostUsd > 0 && spent >= maxCostUsd * CLOSING,
        `$${spent.toFixed(2)} of the $${maxCostUsd} budget is spent. ${FINISH}`,
      ),
      ...once(
        "time",
        maxTimeMs > 0 && leftMs <= maxTimeMs * (1 - CLOSING),
        `${Math.ceil(leftMs / 1000)} seconds are left. ${FINISH}`,
      ),
    ];
  }
}

export function nudge({ topic, what, quiet }: Stall, snapshot: string): Reminder {
  const waiting = quiet ? " If you are waiting for something, wait longer in one call." : "";
  const text = `You may be going in circles: ${what}. Work out why, and try something different, or stop and say what blocks you.${waiting} If nothing new comes of it, Qi will stop the Run.`;
  return { ...reminder(topic, text), snapshot, stall: what };
}

function reminder(topic: ReminderTopic, text: string): Reminder {
  return Reminder.create({ topic, text: fromRuntime(text) });
}
