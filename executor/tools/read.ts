import { createHash } from "node:crypto";
import { createReadStream, readdirSync, statSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import * as z from "zod";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_DIFF_FILE_BYTES, MAX_READ_LINES } from "../base/limits.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { readVersion } from "../files/edit/rewrite.ts";
import { spellOut } from "../files/lookalikes.ts";
import { readStart } from "../files/path-info.ts";
import { openRealFile, readRealFile, withPinnedParent } from "../files/pinned-paths.ts";
import { notFound, type ReadSource, resolveReadable } from "../files/tool-paths.ts";
import { createUtf8Converter, toUtf8 } from "../files/utf16.ts";
import type { DocumentKind } from "../media/convert/job.ts";
import { checkDocumentSize, convertDocument, DOCUMENT_START_BYTES, detectDocumentKind } from "../media/documents.ts";
import { checkImageSize, isImage, prepareImage } from "../media/images.ts";
import { LineRange } from "./line-range.ts";
import { type DeclaredCall, defineTool, NulFreeString, type Tool, type ToolContext } from "./tool.ts";

/** A file with a NUL among this many leading bytes is treated as binary, which is git's heuristic. */
const SNIFF_BYTES = 8000;

/** The part to read. Which field applies depends on the kind of file. */
interface Selection {
  range: LineRange;
  pages?: string;
  region?: number[];
}

export const read: Tool = defineTool({
  name: "read",
  description: `Read a text file (up to ${MAX_READ_LINES} lines a call), image, PDF, docx or notebook, list a directory, or read an artifact:// reference.`,
  capability: "read",
  parameters: z.strictObject({
    path: NulFreeString,
    offset: z.int().min(0).optional().describe("First line, from 1"),
    limit: z.int().min(1).optional().describe("Number of lines"),
    pages: z.coerce.string().optional().describe("PDF pages or notebook cells, as 2-5"),
    region: z
      .array(z.int().min(0))
      .length(4)
      .optional()
      .describe("Zoom into an image: [x, y, width, height] in its own pixels"),
  }),
  declare({ path, offset, limit = MAX_READ_LINES, pages, region }, scope): DeclaredCall {
    const source = resolveReadable(scope, path);
    return {
      resources: [source.resource],
      summary: source.shown,
      async run(context): Promise<Result> {
        const range = new LineRange(offset || 1, Math.min(limit, MAX_READ_LINES));
        const result = await readSource(source, { range, pages, region }, context);
        if (!source.isLookalike) return result;
        const note = `[this is ${spellOut(source.shown)}, whose name looks the same as the one that you gave]`;
        return { ...result, output: `${result.output}\n${note}` };
      },
    };
  },
});

async function readSource(
  source: ReadSource,
  { range, pages, region }: Selection,
  context: ToolContext,
): Promise<Result> {
  const file = source.locate(context.artifacts);
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats) throw notFound({ real: file, shown: source.shown });
  if (stats.isDirectory()) return listDirectory(file, range);
  if (!stats.isFile()) throw new ToolFailure("NOT_A_FILE", `${source.shown} is a pipe, socket or device.`);
  const start = readStart(file, DOCUMENT_START_BYTES);
  if (isImage(start)) {
    checkImageSize(stats.size);
    return readImage(file, region, context);
  }
  const kind = pages !== "raw" && detectDocumentKind(file, start);
  if (kind) {
    checkDocumentSize(stats.size);
    return readDocument(file, kind, pages, range, context);
  }
  const hash = await readTextFile(file, stats.size, range, context);
  return completedResult(range.text("(empty file)"), { seen: [{ path: file, hash }] });
}

function listDirectory(directory: string, range: LineRange): Result {
  const entries = withPinnedParent(`${directory}/.`, (pinned) => readdirSync(pinned, { withFileTypes: true }));
  for (const name of entries.map((entry) => entry.name + (entry.isDirectory() ? "/" : "")).sort()) {
    range.add(Buffer.from(`${name}\n`));
  }
  return completedResult(range.text("(empty directory)"));
}

async function readImage(file: string, region: number[] | undefined, { artifacts }: ToolContext): Promise<Result> {
  const [x = 0, y = 0, width = 0, height = 0] = region ?? [];
  const { image, text } = await prepareImage(
    await buffer(streamFile(file)),
    artifacts,
    region && { x, y, width, height },
  );
  return completedResult(text, { images: [image], seen: [{ path: file, hash: image.original }] });
}

/** Reads a document as Markdown. The raw file's hash is marked as seen, so that a notebook can then be edited. */
async function readDocument(
  file: string,
  kind: DocumentKind,
  pages: string | undefined,
  range: LineRange,
  { versions, signal }: ToolContext,
): Promise<Result> {
  const version = await readVersion({ real: file, shown: file });
  if (!version) throw notFound({ real: file, shown: file });
  const { bytes, hash } = version;
  const { text, rest } = await convertDocument(kind, bytes, pages, signal);
  range.add(Buffer.from(text));
  if (rest) range.add(Buffer.from(`\n[continue with pages="${rest}" and no offset]\n`));
  if (kind === "notebook") {
    range.add(Buffer.from(`\n[edit takes a cell's text as shown; pages="raw" reads the JSON]\n`));
  }
  if (kind === "notebook" && bytes.length <= MAX_DIFF_FILE_BYTES) versions.putLater(bytes);
  return completedResult(range.text("(no text)"), { seen: [{ path: file, hash }] });
}

/**
 * Streams a file of any size into `range`, and returns its hash. A small file is also stored, so that a later edit can
 * show a diff if the file has changed.
 */
async function readTextFile(
  file: string,
  size: number,
  range: LineRange,
  { versions, signal }: ToolContext,
): Promise<string> {
  const hash = createHash("sha256");
  const whole = size <= MAX_DIFF_FILE_BYTES ? readRealFile(file) : undefined;
  let convert: ((chunk?: Buffer) => Buffer) | undefined;
  for await (const chunk of whole ? [whole] : streamFile(file, signal)) {
    if (!convert && toUtf8(chunk.subarray(0, SNIFF_BYTES)).includes(0)) {
      throw new ToolFailure("BINARY_FILE", `This is binary, or UTF-16 with no byte order mark (${size} bytes).`);
    }
    convert ??= createUtf8Converter(chunk);
    hash.update(chunk);
    range.add(convert(chunk));
  }
  if (convert) range.add(convert());
  if (whole) versions.putLater(whole);
  return hash.digest("hex");
}

function streamFile(file: string, signal?: AbortSignal): AsyncIterable<Buffer> {
  return createReadStream(file, { fd: openRealFile(file), signal });
}
