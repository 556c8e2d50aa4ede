import type { Job } from "../../base/jobs/job.ts";
import { EDIT_TIMEOUT_MS } from "../../base/limits.ts";
import { loadParsers } from "../../syntax/index.ts";
import { encodeLike, toEditableUtf8 } from "../utf16.ts";
import { replaceInCells } from "./replace-in-notebook.ts";
import { replaceText } from "./replace-text.ts";

interface Edit {
  before: Buffer;
  isNotebook: boolean;
  oldText: string;
  newText: string;
  replacesAll: boolean;
}

interface Edited {
  before: Buffer;
  after: Buffer;
  /** Where the text was found, such as "lines 3 and 7" or "cell 2". */
  where: string;
  isInCells: boolean;
}

/** Computes a file's content after an edit. It writes nothing. */
export const APPLY_EDIT: Job<Edit, Edited> = {
  name: "Matching the edit",
  timeoutMs: EDIT_TIMEOUT_MS,
  isPure: true,
  load: ({ isNotebook }) => isNotebook && loadParsers(),
  run({ before, isNotebook, oldText, newText, replacesAll }): Edited {
    const text = toEditableUtf8(before);
    const inCells = isNotebook ? replaceInCells(text, oldText, newText, replacesAll) : undefined;
    const { bytes, where } = inCells ?? replaceText(text, oldText, newText, replacesAll);
    return { before, after: encodeLike(before, bytes), where, isInCells: inCells !== undefined };
  },
};
