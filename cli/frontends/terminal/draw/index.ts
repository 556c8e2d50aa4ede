// Renders the client's state as lines of text, with no terminal I/O. The build makes this a separate bundle.
import type { Entry } from "../../../view/entries.ts";
import type { Frame } from "../screen.ts";
import type { ChoiceForm, TextForm } from "../ui.ts";
import { measureForm } from "./form.ts";
import { Formatter, type Style } from "./formatter.ts";
import { FrameRenderer, type FrameState } from "./frame.ts";
import { ScrollbackRenderer } from "./scrollback.ts";
import { startYoga } from "./yoga.ts";

export type { Style };

export interface Renderer {
  /**
   * Draws the next lines of the scrollback. The model's latest reads and searches share one line that may still grow,
   * so they are held back, and shown by `drawFrame` meanwhile.
   */
  drawScrollback(entries: readonly Entry[], style: Style): string[];
  /** Draws what `drawScrollback` has held back. */
  finishScrollback(style: Style): string[];
  /** Returns how many rows the form's body and its options or field need. */
  measureForm(form: ChoiceForm | TextForm, style: Style): number;
  drawFrame(state: FrameState, style: Style): Frame;
}

export async function createRenderer(): Promise<Renderer> {
  await startYoga();
  const frameRenderer = new FrameRenderer();
  const scrollback = new ScrollbackRenderer();
  return {
    drawScrollback: (entries, style): string[] => scrollback.draw(new Formatter(style), entries),
    finishScrollback: (style): string[] => scrollback.releaseReads(new Formatter(style)),
    measureForm: (form, style): number => measureForm(new Formatter(style), form),
    drawFrame(state, style): Frame {
      const formatter = new Formatter(style);
      return frameRenderer.draw(formatter, state, scrollback.drawHeldReads(formatter));
    },
  };
}
