// Draws entries as the next lines of the scrollback, which cannot be changed once it is written. What may still change
// is shown below it, in the "frame".
import type { ActionView } from "../../../client/actions.ts";
import type { Entry } from "../../../view/entries.ts";
import { drawEntry } from "./entries.ts";
import type { Formatter } from "./formatter.ts";
import { drawReads, findFoldableRead } from "./reads.ts";

export class ScrollbackRenderer {
  #lastKind: Entry["kind"] | undefined;
  /** The latest reads and searches. More may follow, so their line stays in the frame until something else is drawn. */
  #heldReads: ActionView[] = [];

  draw(formatter: Formatter, entries: readonly Entry[]): string[] {
    // Output that is not for a terminal, and the most detailed density, "diagnostic", have a line for each Action.
    const collapsesReads = !formatter.style.plain && formatter.style.density !== "diagnostic";
    return entries.flatMap((entry) => {
      const read = collapsesReads && findFoldableRead(entry);
      if (read) this.#heldReads.push(read);
      const lines = read ? [] : drawEntry(formatter, entry);
      return lines.length > 0 ? [...this.releaseReads(formatter), ...this.#separate(entry, lines)] : [];
    });
  }

  /** Draws the reads that are held back as they will look in the scrollback. */
  drawHeldReads(formatter: Formatter): string[] {
    if (this.#heldReads.length === 0) return [];
    const line = drawReads(formatter, this.#heldReads);
    return this.#lastKind === "action" ? [line] : ["", line];
  }

  /** Draws the reads that are held back, and stops holding them. */
  releaseReads(formatter: Formatter): string[] {
    const lines = this.drawHeldReads(formatter);
    if (lines.length > 0) this.#lastKind = "action";
    this.#heldReads = [];
    return lines;
  }

  /** Puts a blank line before an entry, except between two notices or two collapsed Actions. */
  #separate(entry: Entry, lines: string[]): string[] {
    if (entry.kind === "event") return lines;
    const kind = entry.kind === "changes" || entry.kind === "problem" ? "notice" : entry.kind;
    const isBrief = kind === "notice" || (entry.kind === "action" && !entry.whole);
    const joinsLast = isBrief && kind === this.#lastKind;
    this.#lastKind = kind;
    return joinsLast ? lines : ["", ...lines];
  }
}
