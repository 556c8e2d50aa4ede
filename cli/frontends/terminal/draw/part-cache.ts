import { renderToString } from "ink";
import type { ReactElement } from "react";
import type { Formatter } from "./formatter.ts";

/**
 * Memoises the lines of each part of the frame (the redrawn area of the screen), because a key press usually changes
 * only one part.
 */
export class PartCache {
  readonly #parts = new Map<unknown, { key: string; lines: string[] }>();

  /** Calls `draw` only if the style or the part's inputs have changed. */
  draw(formatter: Formatter, part: unknown, inputs: unknown, draw: () => string[]): string[] {
    const key = JSON.stringify([formatter.style, inputs]);
    const cached = this.#parts.get(part);
    const lines = cached?.key === key ? cached.lines : draw();
    this.#parts.set(part, { key, lines });
    return lines;
  }

  /** Renders the element with Ink. Its text must already be sanitised and styled. */
  drawElement(formatter: Formatter, element: ReactElement): string[] {
    return this.draw(formatter, element.type, element.props, () => {
      const text = renderToString(element, { columns: formatter.width });
      return text.split("\n").map((line) => formatter.clip(line));
    });
  }
}
