// Puts together the frame, which is the part of the screen that is redrawn. From top to bottom it holds what the Run
// is doing, a form or the composer, and the completion menu or the status line.

import type { Panel } from "../panel.ts";
import type { Frame, FramePart } from "../screen.ts";
import { type Activity, drawActivity } from "./activity.ts";
import { type ComposerState, drawComposer } from "./composer.ts";
import { drawForm } from "./form.ts";
import { type Formatter, widthOf } from "./formatter.ts";
import { drawOptionList } from "./option-list.tsx";
import { PartCache } from "./part-cache.ts";
import { drawStatusLine, type Status } from "./status-line.tsx";

export interface FrameState {
  /** Undefined while nothing is running. */
  activity?: Activity;
  /** The open form, if any. */
  panel?: Panel;
  /** True if key presses go to the form instead of the composer (the message input box). */
  panelHasFocus: boolean;
  composer: ComposerState;
  status: Status;
  /** True if another Ctrl+C would quit. */
  isQuitting: boolean;
}

export class FrameRenderer {
  readonly #cache = new PartCache();
  /** Caches the widths of the previous frame's lines. */
  #widths = new Map<string, number>();

  /** `heldLines` will go to the scrollback, but are shown in the frame for as long as they may still change. */
  draw(formatter: Formatter, state: FrameState, heldLines: readonly string[]): Frame {
    const { panel, activity } = state;
    const height = Math.max(formatter.style.rows - 1, 1);
    const input = this.#drawInput(formatter, state, height);
    const below = this.#drawFooter(formatter, state, height - input.lines.length - 1);
    const room = height - input.lines.length - below.length - 1;
    const above = room >= heldLines.length ? [...heldLines] : [];
    if (activity && !panel) above.push(...drawActivity(formatter, this.#cache, activity, room - above.length));
    const all = [...above, "", ...input.lines, ...below];
    // Crop a frame that is too tall, keeping the cursor's row (or else the input's last row) visible.
    const focusRow = above.length + 1 + (input.cursor?.row ?? input.lines.length - 1);
    const top = Math.max(focusRow + 1 - height, 0);
    const lines = all.slice(top, top + height);
    const cursor = input.cursor && { row: focusRow - top, column: input.cursor.column };
    return { lines, widths: this.#measure(lines), cursor };
  }

  /** Draws the composer, a form, or a form above the draft that the user is still typing. */
  #drawInput(formatter: Formatter, state: FrameState, height: number): FramePart {
    const { panel, composer, panelHasFocus: hasFocus } = state;
    const isBusy = state.activity !== undefined;
    if (!panel) return drawComposer(formatter, composer, isBusy, height);
    if (!isDraftShown(state))
      return drawForm(formatter, this.#cache, { panel, hasFocus, showsDraft: false }, height - 1);
    const draft = drawComposer(formatter, composer, isBusy, 3);
    const formHeight = height - draft.lines.length - 2;
    const form = drawForm(formatter, this.#cache, { panel, hasFocus, showsDraft: true }, formHeight);
    return {
      lines: [...form.lines, "", ...draft.lines],
      cursor: { row: form.lines.length + 1 + draft.cursor.row, column: draft.cursor.column },
    };
  }

  #drawFooter(formatter: Formatter, state: FrameState, room: number): string[] {
    const { menu } = state.composer;
    if (menu && isDraftShown(state)) {
      const list = { options: menu.options, selected: menu.selected, isNumbered: false };
      return drawOptionList(formatter, this.#cache, list, room);
    }
    return state.panel ? [] : drawStatusLine(formatter, this.#cache, state.status, state.isQuitting);
  }

  #measure(lines: string[]): number[] {
    const widths = lines.map((line) => this.#widths.get(line) ?? widthOf(line));
    this.#widths = new Map(lines.map((line, index) => [line, widths[index] ?? 0]));
    return widths;
  }
}

function isDraftShown({ panel, panelHasFocus, composer }: FrameState): boolean {
  return !panel || (!panelHasFocus && composer.draft.text !== "");
}
