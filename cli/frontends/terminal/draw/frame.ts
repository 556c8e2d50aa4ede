// Puts together the frame, which is the part of the screen that is redrawn. From top to bottom it holds what the Run
// is doing, a form or the composer, and the completion menu or the status line.

import { oneLine } from "../../../view/text.ts";
import type { Composer } from "../composer.ts";
import type { Panel } from "../panel.ts";
import type { Frame, FramePart } from "../screen.ts";
import { type Activity, drawActivity } from "./activity.ts";
import { layOutDraft } from "./draft-layout.ts";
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
  composer: Pick<Composer, "draft" | "images" | "menu">;
  status: Status;
  /** True if another Ctrl+C would quit. */
  isQuitting: boolean;
}

export class FrameRenderer {
  readonly #cache = new PartCache();
  /** Caches the widths of the previous frame's lines. */
  #widths = new Map<string, number>();

  draw(formatter: Formatter, state: FrameState): Frame {
    const { panel, activity } = state;
    const height = Math.max(formatter.style.rows - 1, 1);
    const input = this.#drawInput(formatter, state, height);
    const below = this.#drawFooter(formatter, state, height - input.lines.length - 1);
    const room = height - input.lines.length - below.length - 1;
    const above = activity && !panel ? drawActivity(formatter, this.#cache, activity, room) : [];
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
    const { panel, panelHasFocus: hasFocus } = state;
    if (!panel) return drawComposer(formatter, state, height);
    if (!isDraftShown(state))
      return drawForm(formatter, this.#cache, { panel, hasFocus, showsDraft: false }, height - 1);
    const draft = drawComposer(formatter, state, 3);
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

/** The draft takes at most 40% of `height`. */
function drawComposer(formatter: Formatter, { composer, activity }: FrameState, height: number): Required<FramePart> {
  const { draft, images } = composer;
  const maxRows = Math.max(Math.floor(height * 0.4), 1);
  const { rows, cursor, isClipped } = layOutDraft(draft, formatter.width - 3, maxRows);
  const prefix = formatter.paint(draft.text.startsWith("!") ? "caution" : "accent", "❯");
  const placeholder = draft.text ? "" : drawPlaceholder(formatter, activity !== undefined);
  const countLines = (end: number): number => draft.text.slice(0, end).split("\n").length;
  const notes: string[] = [];
  if (isClipped) notes.push(formatter.say("draftLines", countLines(draft.cursor), countLines(draft.text.length)));
  if (images.length > 0) {
    const names = images.map(({ name }) => name).join(", ");
    notes.push(`${formatter.say("images", images.length)}: ${oneLine(names)}`);
  }
  return {
    lines: [
      ...rows.map((row, index) => `${index === 0 ? prefix : " "} ${row}${placeholder}`),
      ...notes.map((note) => formatter.paint("quiet", formatter.clip(`  ${note}`))),
    ],
    cursor: { row: cursor.row, column: cursor.column + 2 },
  };
}

function drawPlaceholder(formatter: Formatter, isBusy: boolean): string {
  const text = formatter.say(isBusy ? "placeholderBusy" : "placeholder");
  return formatter.paint("quiet", formatter.clip(text, formatter.width - 2));
}
