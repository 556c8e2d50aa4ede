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
  /** The range of requested pages that exceeded the limit for one call, such as "21-40". */
  rest?: string;
}

export type ConversionReply = Converted | { code: string; message: string };

/** Clamps the job's last page or cell to `total`. Throws if the range starts past the end. */
export function clampLast({ first, last }: ConversionJob, total: number, unit: string): number {
  if (first > Math.max(total, 1)) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} ${unit}.`);
  return Math.min(last, total);
}
