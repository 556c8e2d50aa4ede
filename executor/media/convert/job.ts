// What passes between the executor and a converter.
import { ToolFailure } from "../../base/results.ts";

export type DocumentKind = "pdf" | "docx" | "notebook";

export interface Job {
  kind: DocumentKind;
  bytes: Uint8Array;
  /** Pages or cells, from 1. */
  first: number;
  last: number;
}

export interface Converted {
  text: string;
  /** The pages that were asked for and left for another call. */
  rest?: string;
}

export type Answer = Converted | { code: string; message: string };

/** The last of the job's pages or cells that exists. */
export function lastOf({ first, last }: Job, total: number, unit: string): number {
  if (first > Math.max(total, 1)) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} ${unit}.`);
  return Math.min(last, total);
}
