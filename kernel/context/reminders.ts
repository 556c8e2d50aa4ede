// What the runtime reminds the model of between Steps. A reminder is appended, so it keeps the provider's cache.

import type { EventBody } from "../../proto/domain/events.ts";
import { Reminder, type ReminderTopic } from "../../proto/gen/qi/v1/events.ts";
import type { Todo } from "../../proto/gen/qi/v1/types.ts";
import { fromRuntime } from "../core/notes-to-model.ts";
import { isOpenTodo, type RunState } from "../core/state.ts";
import type { Stall } from "./stalls.ts";
import { formatTodos } from "./todos.ts";

const TODOS_EVERY_STEPS = 20;
const TODOS_TOKENS = 400;
/** The model is warned when this share of a budget is spent. */
const NEARLY_SPENT = 0.8;
/** The same for the size at which the context is compacted. */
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

  add(body: EventBody): void {
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
        // The budgets are new, and the context is not.
        this.given = new Set([...this.given].filter((topic) => topic === "context"));
        this.stepsSinceTodos = 0;
        return;
      case "stepCompleted":
        this.stepsSinceTodos += 1;
        return;
      case "stepReminded":
        this.given.add(body.value.topic);
        if (body.value.topic === "todos") this.stepsSinceTodos = 0;
        return;
      case "todosUpdated":
        this.stepsSinceTodos = 0;
        return;
      case "contextCompacted":
        if (body.value.afterTokens < FILLING * body.value.beforeTokens) this.given.delete("context");
        return;
      default:
        return;
    }
  }

  /** The todos are shown again from time to time. Every other reminder is given once. */
  findDue({ run, todos, fullness, nowMs }: Situation): Reminder[] {
    const { maxSteps = 0, maxCostUsd = 0, maxTimeMs = 0 } = run.settings.options ?? {};
    const stepsLeft = run.lastStep - run.steps;
    const spentUsd = run.spentUsd ?? 0;
    const msLeft = run.settings.deadlineMs - nowMs;
    const due: Reminder[] = [];
    const remindOnce = (topic: ReminderTopic, text: string): void => {
      if (!this.given.has(topic)) due.push(reminder(topic, text));
    };
    const keepsTodos = run.closedTodosWhenSentBack !== undefined && todos.some(isOpenTodo);
    if (keepsTodos && this.stepsSinceTodos >= TODOS_EVERY_STEPS)
      due.push(reminder("todos", `Your todos; update any that has moved:\n${formatTodos(todos, TODOS_TOKENS)}`));
    if (fullness >= FILLING)
      remindOnce(
        "context",
        "The context is filling, and old output will soon be pruned. Carry on; put what you must not lose in a todo's note.",
      );
    if (maxSteps >= MIN_WARNED_STEPS && stepsLeft <= maxSteps * (1 - NEARLY_SPENT))
      remindOnce("steps", `${stepsLeft} steps are left. ${FINISH}`);
    if (maxCostUsd > 0 && spentUsd >= maxCostUsd * NEARLY_SPENT)
      remindOnce("cost", `$${spentUsd.toFixed(2)} of the $${maxCostUsd} budget is spent. ${FINISH}`);
    if (maxTimeMs > 0 && msLeft <= maxTimeMs * (1 - NEARLY_SPENT))
      remindOnce("time", `${Math.ceil(msLeft / 1000)} seconds are left. ${FINISH}`);
    return due;
  }
}

export function remindOfStall({ topic, what, mayHideWork }: Stall, snapshot: string): Reminder {
  const waiting = mayHideWork ? " If you are waiting for something, wait longer in one call." : "";
  const text = `You may be going in circles: ${what}. Work out why, and try something different, or stop and say what blocks you.${waiting} If nothing new comes of it, Qi will stop the Run.`;
  return { ...reminder(topic, text), snapshot, stall: what };
}

function reminder(topic: ReminderTopic, text: string): Reminder {
  return Reminder.create({ topic, text: fromRuntime(text) });
}
