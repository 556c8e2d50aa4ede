import type { Entry } from "../../files/tree/entry.ts";

/** What an undo does to one path. */
export interface UndoStep {
  path: string;
  /** The path's state when the undo was planned. If that has changed since, the step is skipped. */
  now: Entry | undefined;
  /** The state to restore. Undefined means that the path is deleted. */
  target: Entry | undefined;
  /** Only the mode or the mtime changes. */
  keepsContent?: boolean;
  /**
   * The file gets its old mtime back. Source files get the current time instead. Otherwise a build that has run since
   * would wrongly treat its output as up to date.
   */
  restoresMtime?: boolean;
}
