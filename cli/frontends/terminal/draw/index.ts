// Renders the client's state as lines of text, with no terminal I/O. The build makes this a separate bundle.
import type { Entry } from "../../../view/entries.ts";
import type { Frame } from "../screen.ts";
import { drawEntry } from "./entries.ts";
import { Formatter, type Style } from "./formatter.ts";
import { FrameRenderer, type FrameState } from "./frame.ts";
import { startYoga } from "./yoga.ts";

export type { Style };

export interface Renderer {
  /** Draws the next lines of the scrollback, with blank lines between the entries. */
  drawScrollback(entries: readonly Entry[], style: Style): string[];
  /** Draws the entries as a form shows them, with no blank lines between. */
  drawFormBody(entries: readonly Entry[], style: Style): string[];
  drawFrame(state: FrameState, style: Style): Frame;
}

export async function createRenderer(): Promise<Renderer> {
  await startYoga();
  const frameRenderer = new FrameRenderer();
  let lastKind: Entry["kind"] | undefined;
  return {
    drawScrollback(entries, style): string[] {
      const formatter = new Formatter(style);
      return entries.flatMap((entry) => {
        const lines = drawEntry(formatter, entry);
        if (lines.length === 0 || entry.kind === "event") return lines;
        // Consecutive notices, and consecutive collapsed Actions, are not separated by blank lines.
        const kind = entry.kind === "changes" || entry.kind === "problem" ? "notice" : entry.kind;
        const isBrief = kind === "notice" || (entry.kind === "action" && !entry.whole);
        const joinsLast = isBrief && kind === lastKind;
        lastKind = kind;
        return joinsLast ? lines : ["", ...lines];
      });
    },
    drawFormBody: (entries, style): string[] => entries.flatMap((entry) => drawEntry(new Formatter(style), entry)),
    drawFrame: (state, style): Frame => frameRenderer.draw(new Formatter(style), state),
  };
}
