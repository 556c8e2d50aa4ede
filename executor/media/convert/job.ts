// The messages that pass between the executor and a converter.
import { ToolFailure } from "../../base/results.ts";

export type DocumentKind = "pdf" | "docx" | "notebook";

export interface ConversionJob {
  kind: DocumentKind;
  bytes: Uint8Array;
  /** The first and the last page or cell to convert, counted from 1. */
  first: number;
  last: number;
}

export interface Converted {
  text: string;
  /** The pages that were asked for and left for another call. */
  rest?: string;
}

export type ConversionReply = Converted | { code: string; message: string };

/** Returns the last of the job's pages or cells that exists. */
export function lastWanted({ first, last }: ConversionJob, total: number, unit: string): number {
  if (first > Math.max(total, 1)) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} ${unit}.`);
  return Math.min(last, total);
}
