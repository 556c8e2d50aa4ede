// Turns what the client shows into lines. It touches no terminal and keeps no truth, and is a bundle of its own.
import type { Entry } from "../../../view/timeline.ts";
import type { Frame } from "../screen.ts";
import { drawEntry } from "./entries.ts";
import { Framer, type Scene } from "./frame.tsx";
import { Pen, type Style } from "./pen.ts";
import { startYoga } from "./yoga.ts";

export type { Style };

export interface Drawing {
  /** The next lines of the scrollback. */
  entries(entries: readonly Entry[], style: Style): string[];
  /** The same entries as a form would show them. */
  body(entries: readonly Entry[], style: Style): string[];
  frame(scene: Scene, style: Style): Frame;
}

export async function createDrawing(): Promise<Drawing> {
  await startYoga();
  const framer = new Framer();
  let last: Entry["kind"] | undefined;
  return {
    entries(entries, style): string[] {
      const pen = new Pen(style);
      return entries.flatMap((entry) => {
        const lines = drawEntry(pen, entry);
        if (lines.length === 0 || entry.kind === "event") return lines;
        const kind = entry.kind === "changes" ? "notice" : entry.kind;
        const together = kind === last && (last === "notice" || (entry.kind === "action" && !entry.whole));
        last = kind;
        return together ? lines : ["", ...lines];
      });
    },
    body: (entries, style): string[] => entries.flatMap((entry) => drawEntry(new Pen(style), entry)),
    frame: (scene, style): Frame => framer.draw(new Pen(style), scene),
  };
}
