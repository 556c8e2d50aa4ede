import { createHash } from "node:crypto";
import { closeSync, createReadStream, openSync, readdirSync, readFileSync, readSync, statSync } from "node:fs";
import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { MAX_DIFF_FILE_BYTES, MAX_READ_BYTES, MAX_READ_LINES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { notFound, readable } from "../files/paths.ts";
import type { DocumentKind } from "../media/convert/job.ts";
import { checkDocumentSize, convertDocument, DOCUMENT_START_BYTES, documentKind } from "../media/documents.ts";
import { checkImageSize, isImage, prepareImage } from "../media/images.ts";
import { type Context, completed, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

const NEWLINE = 10;
/** As git does it: a file with a NUL this early is not text. */
const SNIFF_BYTES = 8000;

export const read: Tool = defineTool({
  name: "read",
  description: `Read a text file (up to ${MAX_READ_LINES} lines a call), image, PDF, docx or notebook, list a directory, or read an artifact:// reference.`,
  capability: "read",
  parameters: z.strictObject({
    path: SystemText,
    offset: z.int().min(0).optional().describe("First line, from 1"),
    limit: z.int().min(1).optional().describe("Number of lines"),
    pages: z.coerce.string().optional().describe("PDF pages or notebook cells, as 2-5"),
    region: z
      .array(z.int().min(0))
      .length(4)
      .optional()
      .describe("Zoom into an image: [x, y, width, height] in its own pixels"),
  }),
  declare({ path, offset, limit = MAX_READ_LINES, pages, region }, scope): Declared {
    const source = readable(scope, path);
    return {
      resources: [source.resource],
      summary: source.shown,
      async run(context): Promise<Result> {
        const file = source.locate(context.artifacts);
        const stats = statSync(file, { throwIfNoEntry: false });
        if (!stats) throw notFound(source.shown);
        const page = new Page(offset || 1, Math.min(limit, MAX_READ_LINES));
        if (stats.isDirectory()) return list(file, page);
        if (!stats.isFile()) throw new ToolFailure("NOT_A_FILE", `${source.shown} is a pipe, socket or device.`);
        const start = startOf(file);
        if (isImage(start)) {
          checkImageSize(stats.size);
          const [x = 0, y = 0, width = 0, height = 0] = region ?? [];
          const { image, text } = await prepareImage(
            readFileSync(file),
            context.artifacts,
            region && { x, y, width, height },
          );
          return completed(text, { images: [image], seen: [{ path: file, hash: image.original }] });
        }
        const kind = pages !== "raw" && documentKind(file, start);
        if (kind) {
          checkDocumentSize(stats.size);
          return readDocument(file, kind, pages, page, context);
        }
        const hash = await scan(file, stats.size, page, context);
        return completed(page.text("(empty file)"), { seen: [{ path: file, hash }] });
      },
    };
  },
});

function startOf(file: string): Buffer {
  const [descriptor, start] = [openSync(file, "r"), Buffer.allocUnsafe(DOCUMENT_START_BYTES)];
  try {
    return start.subarray(0, readSync(descriptor, start));
  } finally {
    closeSync(descriptor);
  }
}

function list(directory: string, page: Page): Result {
  const entries = readdirSync(directory, { withFileTypes: true });
  for (const name of entries.map((entry) => entry.name + (entry.isDirectory() ? "/" : "")).sort()) {
    page.add(Buffer.from(`${name}\n`));
  }
  return completed(page.text("(empty directory)"));
}

/** What counts as seen is the file, not its Markdown, so that a notebook can then be changed. */
async function readDocument(
  file: string,
  kind: DocumentKind,
  pages: string | undefined,
  page: Page,
  { versions, signal }: Context,
): Promise<Result> {
  const bytes = readFileSync(file);
  const { text, rest } = await convertDocument(kind, bytes, pages, signal);
  page.add(Buffer.from(text));
  if (rest) page.add(Buffer.from(`\n[continue with pages="${rest}" and no offset]\n`));
  if (kind === "notebook") page.add(Buffer.from(`\n[edit takes a cell's text as shown; pages="raw" reads the JSON]\n`));
  if (kind === "notebook" && bytes.length <= MAX_DIFF_FILE_BYTES) versions.putLater(bytes);
  return completed(page.text("(no text)"), { seen: [{ path: file, hash: sha256(bytes) }] });
}

/** Passes a file of any size through the page. A small one is kept, to show later how it changed. */
async function scan(file: string, size: number, page: Page, { versions, signal }: Context): Promise<string> {
  const hash = createHash("sha256");
  const whole = size <= MAX_DIFF_FILE_BYTES ? readFileSync(file) : undefined;
  let first = true;
  for await (const chunk of whole ? [whole] : (createReadStream(file, { signal }) as AsyncIterable<Buffer>)) {
    if (first && chunk.subarray(0, SNIFF_BYTES).includes(0)) {
      throw new ToolFailure("BINARY_FILE", `This is not UTF-8 text: it is binary, or UTF-16 (${size} bytes).`);
    }
    first = false;
    hash.update(chunk);
    page.add(chunk);
  }
  if (whole) versions.putLater(whole);
  return hash.digest("hex");
}

/** Picks a range of lines out of a stream of bytes, and counts them all. */
class Page {
  readonly #first: number;
  readonly #end: number;
  readonly #pieces: Buffer[] = [];
  #bytes = 0;
  #newlines = 0;
  #openLine = false;

  constructor(first: number, count: number) {
    this.#first = first;
    this.#end = first + count;
  }

  add(chunk: Buffer): void {
    for (let start = 0; start < chunk.length; ) {
      const newline = chunk.indexOf(NEWLINE, start);
      const end = newline < 0 ? chunk.length : newline + 1;
      const line = this.#newlines + 1;
      if (line >= this.#first && line < this.#end && this.#bytes <= MAX_READ_BYTES) {
        this.#pieces.push(chunk.subarray(start, end));
        this.#bytes += end - start;
      }
      this.#openLine = newline < 0;
      if (newline >= 0) this.#newlines += 1;
      start = end;
    }
  }

  text(ifEmpty: string): string {
    const total = this.#newlines + Number(this.#openLine);
    if (total === 0) return ifEmpty;
    if (this.#first > total) throw new ToolFailure("OFFSET_PAST_END", `There are only ${total} lines.`);
    const all = Buffer.concat(this.#pieces);
    const wholeLines = all.length <= MAX_READ_BYTES ? all.length : all.lastIndexOf(NEWLINE, MAX_READ_BYTES - 1) + 1;
    const text = all.toString("utf8", 0, wholeLines || MAX_READ_BYTES);
    const last = this.#first + text.replace(/\n$/, "").split("\n").length - 1;
    if (wholeLines > 0 && this.#first === 1 && last === total) return text;
    const cut = wholeLines > 0 ? "" : `, cut at ${MAX_READ_BYTES} bytes`;
    const more = last < total ? `; continue with offset=${last + 1}` : "";
    return `${text}\n[lines ${this.#first}-${last} of ${total}${cut}${more}]`;
  }
}
