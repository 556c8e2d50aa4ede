import type { Entry } from "../../files/tree/entry.ts";

/** What an undo does to one path. */
export interface UndoStep {
  path: string;
  /** What stood there when the undo was planned. If that has changed since, the step is not taken. */
  now: Entry | undefined;
  target: Entry | undefined;
  /** Only the mode or the time is to change. */
  keepsContent?: boolean;
  /**
   * The file gets its earlier time back. Source files get the present time instead, or a build that has run since
   * would take its output for up to date.
   */
  keepsTime?: boolean;
}
