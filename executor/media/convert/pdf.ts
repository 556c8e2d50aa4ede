import "./pdf-globals.ts";
import { readFileSync } from "node:fs";
import { getDocument, type PDFPageProxy } from "pdfjs-dist/legacy/build/pdf.mjs";
import type { TextItem } from "pdfjs-dist/types/src/display/api.js";
import { MAX_PDF_PAGES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { type ConversionJob, type Converted, clampLast } from "./job.ts";

interface Line {
  text: string;
  y: number;
  /** The font size of its largest letters. */
  size: number;
}

/** A gap between baselines of more than this many font sizes starts a paragraph. */
const PARAGRAPH_GAP_RATIO = 1.6;
/** A short line is a heading if its font is at least this many times the size of the body's. */
const HEADING_SIZE_RATIO = 1.2;
const NO_TEXT = "It may be a scan, and there is no OCR";

/** Supplies PDF.js with the bundled CMaps (character code tables), which CJK fonts often refer to without embedding. */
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
  const wanted = clampLast(job, total, "pages");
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
  const bodyFontSize = medianFontSize(lines);
  const marked = lines.map(({ text, y, size }, index) => {
    const above = lines[index - 1];
    const startsParagraph = above && Math.abs(above.y - y) > PARAGRAPH_GAP_RATIO * Math.min(size, above.size);
    const isHeading = size >= bodyFontSize * HEADING_SIZE_RATIO && text.length < 100;
    return `${startsParagraph ? "\n" : ""}${isHeading ? "### " : ""}${text}`;
  });
  // Form values are annotations, and not part of the page's text. "Off" is the value of an unchecked box.
  const fields = (await page.getAnnotations())
    .filter(({ fieldName, fieldValue }) => fieldName && fieldValue?.length && fieldValue !== "Off")
    .map(({ fieldName, fieldValue }) => `- ${fieldName}: ${fieldValue}`);
  page.cleanup();
  return `${marked.join("\n")}\n\n${[...new Set(fields)].join("\n")}`.trim();
}

function groupIntoLines(items: TextItem[]): Line[] {
  const lines: Line[] = [];
  let current: Line | undefined;
  for (const { str, hasEOL, height, transform } of items) {
    if (!current && str.trim()) {
      // The last element of a PDF transform matrix is the vertical position.
      current = { text: "", y: transform[5], size: height };
      lines.push(current);
    }
    if (current) current.text += str;
    if (current && str.trim()) current.size = Math.max(current.size, height);
    if (hasEOL) current = undefined;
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
