// The entries of the timeline. Each front end draws those that suit it, as text, with Ink or as HTML.
// Their texts are as they came from models, tools and files, and are made safe where they are drawn.

import type { ChildEnded, Event, RunEnded, RunStarted, StepCompleted } from "../../proto/gen/qi/v1/events.ts";
import type { Goal, Image, Todo, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import type { ActionView } from "../client/actions.ts";
import type { RunEnding } from "../client/run-summary.ts";
import type { Tone } from "./text.ts";
import type { Phrase } from "./words/index.ts";

/** A Step's entry comes when it starts. The timeline fills in the rest as the Step goes on. */
export interface StepEntry extends Partial<StepCompleted> {
  kind: "step";
  step: number;
  startedAtMs: number;
  modelMs: number;
  actionsMs: number;
}

export type Entry =
  /** Every event gives one of these, before its other entries. */
  | { kind: "event"; event: Event }
  | { kind: "runStarted"; run: RunStarted; isResumed: boolean; timeMs: number }
  | { kind: "prompt"; text: string; images?: number; steers?: boolean }
  | { kind: "images"; images: Image[] }
  | StepEntry
  | { kind: "answer" | "thinking"; text: string }
  /** The model's last words again, once they have turned out not to be the Run's answer. A failed check refutes them. */
  | { kind: "remark"; text: string; isRefuted: boolean }
  | { kind: "actionStarted"; action: ActionView }
  /** An Action that has settled. With `whole`, none of its output is left out. */
  | { kind: "action"; action: ActionView; whole?: boolean }
  /** The Action with which an undo or the like did its work. */
  | { kind: "operation"; action: ActionView }
  | { kind: "todos"; todos: Todo[] }
  | { kind: "childStarted"; child: string; task: string }
  | { kind: "child"; task: string; ended: ChildEnded }
  | { kind: "goal"; goal: Goal }
  /** The provider has refused the prompt as too long. */
  | { kind: "overflow" }
  | { kind: "ending"; ending: RunEnding }
  /** What a person's own command changed, beside source files. */
  | { kind: "changes"; workspaceDiff: WorkspaceDiff }
  | { kind: "notice"; tone: Tone; text: Phrase | string }
  /** Why a service stopped something. It is put into the person's language where it is drawn. */
  | { kind: "problem"; cause: Pick<RunEnded, "message" | "problem"> }
  // No event gives these. The terminal client prints them between the others, and in its forms.
  | { kind: "welcome"; version: string; facts: string[][] }
  | { kind: "diff" | "command" | "output"; text: string }
  | { kind: "table"; title?: Phrase; rows: string[][] };

export function notice(text: Phrase | string, tone: Tone = "quiet"): Entry {
  return { kind: "notice", tone, text };
}
