// What the runtime says to the model. The log keeps each note as it was sent.
import type { Evidence } from "../../proto/gen/qi/v1/events.ts";
import type { ActionOutcome, Result } from "../../proto/gen/qi/v1/types.ts";
import type { ActionState, RunState } from "./state.ts";

const MAX_NAMED_TODOS = 20;
const MAX_EFFECT_CHARS = 120;

export function fromRuntime(text: string): string {
  return `<runtime>\n${quoted(text)}\n</runtime>`;
}

/** Such that it can neither end nor open any of the runtime's frames. */
export function quoted(text: string): string {
  return text.replace(/<(\/?(?:runtime|request|notes|transcript)\b)/gi, "&lt;$1");
}

export const LAST_WORKING_STEP: string = fromRuntime(
  "This is the last step in which tools run. If you are done, answer now.",
);

export const HANDOFF: string = fromRuntime(
  "The step budget is spent, and no tool will run. Write a short hand-off: what is done, what is left, what to try next.",
);

export const REPLY_CUT: string = fromRuntime("Your reply hit the output limit. Continue exactly where it stopped.");

export const REPLY_EMPTY: string = fromRuntime(
  "Your reply was empty. Call a tool if work is left, or else give your answer.",
);

export const PLAN_REJECTED: string = fromRuntime("The user rejected your plan. Do not carry it out.");

export function mismatched(why: string): string {
  return fromRuntime(`Your reply does not fit the schema. Reply again, with only the JSON.\n\n${why}`);
}

export function checkFailed(command: string, output: string): string {
  return fromRuntime(`The check \`${command}\` failed, so the work is not done. Fix the cause.\n\n${output}`);
}

export function passesOnlyAltered({ command, putBack }: Evidence, output: string): string {
  return fromRuntime(
    `\`${command}\` fails with ${putBack.join(", ")} as the user had them, so it proves nothing yet.\n\n${output}`,
  );
}

/** What the model is told of an Action that it did not propose. A hook's refusal reaches it as the call's own result. */
export function noteOn(run: RunState, { by, hook, about, prepared }: ActionState, { outcome, output }: Result): string {
  const lead = run.settings.errand?.preface;
  if (by === "user") return lead ? `${fromRuntime(lead)}\n${output}` : fromRuntime(output);
  const name = `The user's hook \`${prepared?.summary}\``;
  if (hook === "end")
    return outcome === "failed" ? fromRuntime(`${name} says that the work is not done:\n${output}`) : "";
  const heard = outcome === "completed" || (hook === "after" && outcome === "failed");
  const tool = run.actions.find(({ id }) => id === about)?.call.tool;
  return tool && heard && output ? fromRuntime(`${name}, ${hook} your call to ${tool}, says:\n${output}`) : "";
}

/** Of a program that did not finish, so that the model does not make them again. */
export function effectsOf(actions: readonly ActionState[]): string {
  const lines = actions.flatMap(({ by, started, prepared, result }) =>
    by === "program" && started && prepared?.capability !== "read"
      ? `${prepared?.tool} ${prepared?.summary.slice(0, MAX_EFFECT_CHARS).toWellFormed()}: ${result?.code || result?.outcome}`
      : [],
  );
  return lines.length > 0 ? `Its effects until then:\n${lines.join("\n")}` : "";
}

export function reconciled(action: string, outcome: ActionOutcome): string {
  return fromRuntime(`The user looked into ${action}, whose outcome was unknown, and says that it ${outcome}.`);
}

export function todosOpen(titles: readonly string[]): string {
  const list = titles.slice(0, MAX_NAMED_TODOS).map((title) => `- ${title}`);
  return fromRuntime(
    `These todos are still open:\n${list.join("\n")}\nDo them, or mark each done or dropped. If one cannot be done, give your whole answer again and say why.`,
  );
}

/** Such that none of its lines passes for the heading that says who wrote the next part. */
export function unheaded(text: string): string {
  return text.replace(/^(?=\[(?:e\d+:|user\]|agent\]|result e))/gim, "\\");
}
