// Turns what the client shows into lines. It touches no terminal and keeps no truth, and is a bundle of its own.
import type { Entry } from "../../../view/entries.ts";
import type { Frame } from "../screen.ts";
import { drawEntry } from "./entries.ts";
import { Formatter, type Style } from "./formatter.ts";
import { FrameRenderer, type FrameState } from "./frame.tsx";
import { startYoga } from "./yoga.ts";

export type { Style };

export interface Renderer {
  /** The next lines of the scrollback. */
  entries(entries: readonly Entry[], style: Style): string[];
  /** The same entries as a form would show them. */
  body(entries: readonly Entry[], style: Style): string[];
  frame(state: FrameState, style: Style): Frame;
}

export async function createRenderer(): Promise<Renderer> {
  await startYoga();
  const frameRenderer = new FrameRenderer();
  let last: Entry["kind"] | undefined;
  return {
    entries(entries, style): string[] {
      const formatter = new Formatter(style);
      return entries.flatMap((entry) => {
        const lines = drawEntry(formatter, entry);
        if (lines.length === 0 || entry.kind === "event") return lines;
        const kind = entry.kind === "changes" || entry.kind === "problem" ? "notice" : entry.kind;
        const together = kind === last && (last === "notice" || (entry.kind === "action" && !entry.whole));
        last = kind;
        return together ? lines : ["", ...lines];
      });
    },
    body: (entries, style): string[] => entries.flatMap((entry) => drawEntry(new Formatter(style), entry)),
    frame: (state, style): Frame => frameRenderer.draw(new Formatter(style), state),
  };
}
