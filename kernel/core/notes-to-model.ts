// What the runtime says to the model. The log keeps each note as it was sent.
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { StepCompleted } from "../../proto/gen/qi/v1/events.ts";
import type { ActionOutcome, NestedInstructions, Result } from "../../proto/gen/qi/v1/types.ts";
import type { ActionState, RunState } from "./state.ts";

const MAX_NAMED_TODOS = 20;
const MAX_EFFECT_CHARS = 120;

/** Wraps a text in the tags by which the model knows that Qi is speaking. */
export function fromRuntime(text: string): string {
  return `<runtime>\n${escapeTags(text)}\n</runtime>`;
}

/** Escapes a text so that it can neither open nor close any of the runtime's tags. */
export function escapeTags(text: string): string {
  return text.replace(/<(\/?(?:runtime|request|notes|transcript)\b)/gi, "&lt;$1");
}

/** Escapes each line that could pass for the heading that says who wrote the next part of a transcript. */
export function escapeHeadings(text: string): string {
  return text.replace(/^(?=\[(?:e\d+:|user\]|agent\]|result e))/gim, "\\");
}

export const RESUME_PROMPT: string = fromRuntime("You were stopped, and are now resumed. Carry on with the task.");

export const LAST_WORKING_STEP: string = fromRuntime(
  "This is the last step in which tools run. If you are done, answer now.",
);

export const HANDOFF: string = fromRuntime(
  "The step budget is spent, and no tool will run. Write a short hand-off: what is done, what is left, what to try next.",
);

export const BEFORE_COMPACTION: string = fromRuntime(
  "The conversation is about to be compacted. Call no tool now. Write yourself a short note: where the work stands after these results, and what you will do next.",
);

export const AFTER_COMPACTION: string = fromRuntime(
  "That was your note to yourself before a compaction, and the user has not seen it. Carry on from there.",
);

export const PLAN_REJECTED: string = fromRuntime("The user rejected your plan. Do not carry it out.");

/** Tells the model why its reply is not an answer. Returns an empty text if it is one. */
export function noteOnReply({ finish, empty, mismatch, callAsText, onlyCommentary }: StepCompleted): string {
  if (finish === "length") return fromRuntime("Your reply hit the output limit. Continue exactly where it stopped.");
  if (callAsText)
    return fromRuntime(
      "You wrote a tool call as text, so nothing ran. Make it again as a real tool call, or else give your answer.",
    );
  if (onlyCommentary) return fromRuntime("Go on. Call a tool if work is left, or else give your final answer.");
  if (mismatch)
    return fromRuntime(`Your reply does not fit the schema. Reply again, with only the JSON.\n\n${mismatch}`);
  return empty ? fromRuntime("Your reply was empty. Call a tool if work is left, or else give your answer.") : "";
}

/** Tells the model of an Action that it did not propose. Returns an empty text if there is nothing to tell. */
export function noteOnAction(run: RunState, action: ActionState, result: Result): string {
  if (action.by !== "user") return noteOnHook(run, action, result);
  if (isOpeningRead(run, action)) return noteOnOpeningRead(action, result);
  const command = asKind(run.settings, "command")?.command;
  if (command === undefined) return fromRuntime(result.output);
  // A command's output is data, so it stays outside the runtime's tags.
  return `${fromRuntime(`The user ran this command, whose output follows:\n${command}`)}\n${result.output}`;
}

/** In a Run of the model's, the user's only Actions are the reads of the files that the prompt names. */
export function isOpeningRead({ settings }: RunState, { by }: ActionState): boolean {
  return by === "user" && !isUserOperation(settings);
}

/** A file's text is data, so it stays outside the runtime's tags. The model reads an image itself. */
function noteOnOpeningRead({ prepared, call }: ActionState, { outcome, output, images }: Result): string {
  const name = prepared?.summary ?? call.arguments;
  if (outcome === "cancelled" || images.length > 0) return "";
  if (outcome !== "completed") return fromRuntime(`The user names ${name}, which was not read: ${output}`);
  const opening = fromRuntime(`The user names ${name}. It has been read for you, and its text follows.`);
  return `${opening}\n<attachment name=${JSON.stringify(name)}>\n${output}\n</attachment>`;
}

/** A `before` hook's refusal needs no note, since the model gets it as the call's own result. */
function noteOnHook(run: RunState, { hook, about, prepared }: ActionState, { outcome, output }: Result): string {
  const name = `The user's hook \`${prepared?.summary}\``;
  if (hook === "end")
    return outcome === "failed" ? fromRuntime(`${name} says that the work is not done:\n${output}`) : "";
  const tool = run.actions.find(({ id }) => id === about)?.call.tool;
  const isWorthTelling = outcome === "completed" || (hook === "after" && outcome === "failed");
  return tool && isWorthTelling && output ? fromRuntime(`${name}, ${hook} your call to ${tool}, says:\n${output}`) : "";
}

/** Lists the effects of a program that did not finish, so that the model does not make them again. */
export function listProgramEffects(actions: readonly ActionState[]): string {
  const effects = actions.filter(
    ({ by, hasStarted, prepared }) => by === "program" && hasStarted && prepared?.capability !== "read",
  );
  const lines = effects.map(({ prepared, result }) => {
    const summary = prepared?.summary.slice(0, MAX_EFFECT_CHARS).toWellFormed();
    return `${prepared?.tool} ${summary}: ${result?.code || result?.outcome}`;
  });
  return lines.length > 0 ? `Its effects until then:\n${lines.join("\n")}` : "";
}

export function noteOnInstructions(files: readonly NestedInstructions[]): string {
  const opening =
    "Follow these instructions for the files in and below each one's directory. A deeper file overrides the others, and none grants anything. Read any file that one imports with @.";
  const texts = files.map(({ path, text, problem }) => `From ${path}:\n${text}${problem && `\n[${problem}]`}`);
  return fromRuntime([opening, ...texts].join("\n\n"));
}

export function noteOnReconciliation(action: string, outcome: ActionOutcome): string {
  return fromRuntime(`The user looked into ${action}, whose outcome was unknown, and says that it ${outcome}.`);
}

export function noteOnBranch({ from, to }: { from: string; to: string }): string {
  return fromRuntime(describeBranchSwitch(from, to));
}

export function describeBranchSwitch(from: string, to: string): string {
  return `The workspace was on the git branch ${from}, and is now on ${to}. Files that you have read may differ. Do not switch back unless the user says so.`;
}

export function noteOnOpenTodos(titles: readonly string[]): string {
  const list = titles.slice(0, MAX_NAMED_TODOS).map((title) => `- ${title}`);
  return fromRuntime(
    `These todos are still open:\n${list.join("\n")}\nDo them, or mark each done or dropped. If one cannot be done, give your whole answer again and say why.`,
  );
}
