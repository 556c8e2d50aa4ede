import { stripVTControlCharacters } from "node:util";
import { NodeHtmlMarkdown } from "node-html-markdown";
import * as z from "zod";
import { messageOf } from "../../../proto/sys/errors.ts";
import { MAX_CELL_OUTPUT_CHARS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { type ConversionJob, type Converted, clampLast } from "./job.ts";

const Text = z.union([z.string(), z.array(z.string()).transform((lines) => lines.join(""))]);
const Output = z.object({
  text: Text.optional(),
  data: z.record(z.string(), z.unknown()).optional(),
  ename: z.string().optional(),
  evalue: z.string().optional(),
  traceback: z.array(z.string()).optional(),
});
const Language = z.object({ name: z.string().optional(), language: z.string().optional() }).optional();
const Notebook = z.object({
  cells: z.array(z.object({ cell_type: z.string(), source: Text.default(""), outputs: z.array(Output).default([]) })),
  metadata: z.object({ language_info: Language, kernelspec: Language }).optional(),
});

export function convert(job: ConversionJob): Converted {
  const { cells, metadata } = parseNotebook(job.bytes);
  const language = metadata?.language_info?.name ?? metadata?.kernelspec?.language ?? "";
  const last = clampLast(job, cells.length, "cells");
  const sections = cells.slice(job.first - 1, last).flatMap(({ cell_type: type, source, outputs }, index) => {
    const output = shortenOutput(outputs.map((each) => formatOutput(each).trimEnd()).join("\n"));
    return [
      `## Cell ${job.first + index} (${type})`,
      type === "markdown" ? source : fenceCode(source, type === "code" ? language : ""),
      output && `Output:\n${fenceCode(output, "")}`,
    ].filter(Boolean);
  });
  const range = last ? `cells ${job.first}-${last} of ${cells.length}` : "no cells";
  return { text: `${[`[notebook, ${range}]`, ...sections].join("\n\n")}\n` };
}

function parseNotebook(bytes: Uint8Array): z.infer<typeof Notebook> {
  try {
    return Notebook.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error).split("\n", 2).join("") : messageOf(error);
    throw new ToolFailure(
      "BAD_DOCUMENT",
      `This is not a valid version 4 notebook (${why}). pages="raw" reads its text.`,
    );
  }
}

function formatOutput({ text, data = {}, ename, evalue, traceback }: z.infer<typeof Output>): string {
  if (ename !== undefined) return traceback?.join("\n") || `${ename}: ${evalue}`;
  const [markdown, plain, html] = ["markdown", "plain", "html"].map(
    (type) => Text.safeParse(data[`text/${type}`]).data,
  );
  // The HTML is preferred if the plain text is only a placeholder such as `<IPython.core.display.HTML object>`.
  const rich = html && (!plain || /^<.*>$/.test(plain)) ? NodeHtmlMarkdown.translate(html) : undefined;
  const unshown = Object.keys(data).filter((type) => !type.startsWith("text/"));
  return [text ?? markdown ?? rich ?? plain, ...unshown.map((type) => `[${type}]`)].filter(Boolean).join("\n");
}

/** Cuts out the middle, since an error is usually at the end. */
function shortenOutput(output: string): string {
  const text = stripVTControlCharacters(output);
  const half = MAX_CELL_OUTPUT_CHARS / 2;
  const over = text.length - MAX_CELL_OUTPUT_CHARS;
  return over > 0 ? `${text.slice(0, half)}\n[${over} characters left out]\n${text.slice(-half)}` : text;
}

function fenceCode(text: string, language: string): string {
  const backtickRuns: string[] = text.match(/`+/g) ?? [];
  const fenceLength = backtickRuns.reduce((most, { length }) => Math.max(most, length + 1), 3);
  const fence = "`".repeat(fenceLength);
  return `${fence}${language}\n${text}\n${fence}`;
}
