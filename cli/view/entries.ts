// The entries of the timeline. Each front end draws those that it needs, as text, with Ink or as HTML. Their texts are
// raw output of models, tools and files, so the code that draws them must sanitise them.

import type { ChildEnded, Event, RunEnded, RunStarted, StepCompleted } from "../../proto/gen/qi/v1/events.ts";
import type { Caution, Goal, Image, Todo, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import type { ActionView } from "../client/actions.ts";
import type { RunEnding } from "../client/run-summary.ts";
import type { Tone } from "./text.ts";
import type { Phrase } from "./words/index.ts";

/** This entry is emitted when the Step starts. The timeline then updates it in place. */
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
  /** With `isSteering`, this is a message that the user sent during a Run. */
  | { kind: "prompt"; text: string; images?: number; isSteering?: boolean }
  | { kind: "images"; images: Image[] }
  | StepEntry
  | { kind: "answer" | "thinking"; text: string }
  /**
   * Repeats the model's latest text once it is clear that this is not the final answer. `isRefuted` means that a check
   * then failed.
   */
  | { kind: "remark"; text: string; isRefuted: boolean }
  | { kind: "actionStarted"; action: ActionView }
  /** An Action that has settled. With `whole`, its output is not truncated. */
  | { kind: "action"; action: ActionView; whole?: boolean }
  /** The Action of a user operation other than a shell command, such as an undo. */
  | { kind: "operation"; action: ActionView }
  | { kind: "todos"; todos: Todo[] }
  | { kind: "childStarted"; child: string; task: string }
  | { kind: "child"; task: string; ended: ChildEnded }
  | { kind: "goal"; goal: Goal }
  /** The provider has refused the prompt as too long. */
  | { kind: "overflow" }
  | { kind: "ending"; ending: RunEnding }
  /** What the user's own shell command changed, other than source files. */
  | { kind: "changes"; workspaceDiff: WorkspaceDiff }
  /** A short message from Qi in the timeline. It is unrelated to the notices that go to a command or a webhook. */
  | { kind: "notice"; tone: Tone; text: Phrase | string }
  /** Why a service stopped something. It is translated when it is drawn. */
  | { kind: "problem"; cause: Pick<RunEnded, "message" | "problem"> }
  /** Something that the user should know, and that stopped nothing. */
  | { kind: "caution"; cause: Caution }
  // These do not come from events. The terminal client creates them itself, for its scrollback and its forms.
  | { kind: "welcome"; version: string; facts: string[][] }
  | { kind: "command" | "output"; text: string }
  /** `path` is the file that the diff is of, if the diff does not name it. */
  | { kind: "diff"; text: string; path?: string }
  | { kind: "table"; title?: Phrase; rows: string[][] };

export function notice(text: Phrase | string, tone: Tone = "quiet"): Entry {
  return { kind: "notice", tone, text };
}
