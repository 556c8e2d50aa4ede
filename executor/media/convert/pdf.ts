import "./pdf-globals.ts";
import { readFileSync } from "node:fs";
import { getDocument, type PDFPageProxy } from "pdfjs-dist/legacy/build/pdf.mjs";
import type { TextItem } from "pdfjs-dist/types/src/display/api.js";
import { MAX_PDF_PAGES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { type ConversionJob, type Converted, lastWanted } from "./job.ts";

interface Line {
  text: string;
  y: number;
  /** The font size of its largest letters. */
  size: number;
}

/** These are multiples of the font size: the gap between lines that starts a paragraph, and the size of a heading. */
const PARAGRAPH_STEP = 1.6;
const HEADING_SIZE = 1.2;
const NO_TEXT = "It may be a scan, and there is no OCR";

/** Chinese, Japanese and Korean fonts often only name the table that says what their codes mean. */
class PackedCMaps {
  #all: Record<string, string> | undefined;

  async fetch({ name }: { name: string }): Promise<{ cMapData: Uint8Array; isCompressed: boolean }> {
    this.#all ??= JSON.parse(readFileSync(new URL("./cmaps.json", import.meta.url), "utf8"));
    return { cMapData: new Uint8Array(Buffer.from(this.#all?.[name] ?? "", "base64")), isCompressed: true };
  }
}

export async function convert(job: ConversionJob): Promise<Converted> {
  const document = await getDocument({
    data: new Uint8Array(job.bytes),
    CMapReaderFactory: PackedCMaps,
    isEvalSupported: false,
    useWasm: false,
    verbosity: 0,
  }).promise.catch((error: unknown) => {
    if (!(error instanceof Error) || error.name !== "PasswordException") throw error;
    throw new ToolFailure("ENCRYPTED_DOCUMENT", "This PDF needs a password. Ask the user for a copy without one.");
  });
  const { numPages: total } = document;
  const wanted = lastWanted(job, total, "pages");
  const last = Math.min(wanted, job.first + MAX_PDF_PAGES - 1);
  const pages: string[] = [];
  for (let number = job.first; number <= last; number += 1) {
    pages.push(await convertPage(await document.getPage(number)));
  }
  const range = `pages ${job.first}-${last} of ${total}`;
  if (!pages.some(Boolean)) throw new ToolFailure("NO_TEXT", `This PDF has no text on ${range}. ${NO_TEXT}.`);
  const sections = pages.map((text, index) => `## Page ${job.first + index}\n\n${text || `[No text. ${NO_TEXT}]`}`);
  return { text: `[PDF, ${range}]\n\n${sections.join("\n\n")}\n`, rest: last < wanted ? `${last + 1}-${wanted}` : "" };
}

async function convertPage(page: PDFPageProxy): Promise<string> {
  const lines = groupIntoLines((await page.getTextContent()).items.filter((item) => "str" in item));
  const body = medianFontSize(lines);
  const marked = lines.map(({ text, y, size }, index) => {
    const above = lines[index - 1];
    const startsParagraph = above && Math.abs(above.y - y) > PARAGRAPH_STEP * Math.min(size, above.size);
    const isHeading = size >= body * HEADING_SIZE && text.length < 100;
    return `${startsParagraph ? "\n" : ""}${isHeading ? "### " : ""}${text}`;
  });
  // What was typed into a form is no part of the page's text.
  const fields = (await page.getAnnotations())
    .filter(({ fieldName, fieldValue }) => fieldName && fieldValue?.length && fieldValue !== "Off")
    .map(({ fieldName, fieldValue }) => `- ${fieldName}: ${fieldValue}`);
  page.cleanup();
  return `${marked.join("\n")}\n\n${[...new Set(fields)].join("\n")}`.trim();
}

function groupIntoLines(items: TextItem[]): Line[] {
  const lines: Line[] = [];
  let open: Line | undefined;
  for (const { str, hasEOL, height, transform } of items) {
    if (!open && str.trim()) {
      open = { text: "", y: transform[5], size: height };
      lines.push(open);
    }
    if (open) open.text += str;
    if (open && str.trim()) open.size = Math.max(open.size, height);
    if (hasEOL) open = undefined;
  }
  return lines;
}

/** Returns the font size of the median letter. */
function medianFontSize(lines: Line[]): number {
  let remaining = lines.reduce((sum, { text }) => sum + text.length, 0) / 2;
  for (const { text, size } of lines.toSorted((a, b) => a.size - b.size)) {
    remaining -= text.length;
    if (remaining < 0) return size;
  }
  return 0;
}
