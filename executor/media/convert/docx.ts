import { unzipSync } from "fflate";
import mammoth from "mammoth";
import { NodeHtmlMarkdown } from "node-html-markdown";
import { type HTMLElement, parse } from "node-html-parser";
import { MAX_UNPACKED_BYTES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import type { ConversionJob, Converted } from "./job.ts";

export async function convert({ bytes, first, last }: ConversionJob): Promise<Converted> {
  const buffer = Buffer.from(bytes);
  // An unencrypted docx is a ZIP archive, which starts with "PK".
  if (buffer.toString("latin1", 0, 2) !== "PK") {
    throw new ToolFailure(
      "ENCRYPTED_DOCUMENT",
      "This Word file has a password, or is in the old .doc format. Ask the user for a plain docx or a PDF.",
    );
  }
  if (unpackedSize(bytes) > MAX_UNPACKED_BYTES) {
    throw new ToolFailure("FILE_TOO_LARGE", `This docx unpacks to over ${MAX_UNPACKED_BYTES} bytes.`);
  }
  const { value: html } = await mammoth.convertToHtml(
    { buffer },
    {
      externalFileAccess: false,
      styleMap: ["p[style-name='Title'] => h1:fresh", "comment-reference => sup"],
      convertImage: mammoth.images.imgElement(async () => ({ src: "image" })),
    },
  );
  const text = NodeHtmlMarkdown.translate(withPlainTables(html), { maxConsecutiveNewlines: 2 });
  const note = first > 1 || last < Infinity ? "[A docx has no pages; offset and limit choose its lines]\n\n" : "";
  return { text: `${note}${text || "(no text)"}\n` };
}

/** Simplifies tables for Markdown. A cell must be one line there, so its paragraphs are separated by spaces. */
function withPlainTables(html: string): string {
  const root = parse(html);
  for (const block of root.querySelectorAll("table :is(p, li, br, h1, h2, h3, h4, h5, h6)")) {
    block.insertAdjacentHTML("afterend", " ");
  }
  for (const table of root.querySelectorAll("table")) splitMergedCells(table);
  return root.toString();
}

/** Expands colspan and rowspan into empty cells. Otherwise the following cells would shift into the wrong columns. */
function splitMergedCells(table: HTMLElement): void {
  const emptyCell = (rowspan: number): HTMLElement[] => parse(`<td rowspan="${rowspan}"></td>`).querySelectorAll("td");
  const spanOf = (cell: HTMLElement, name: string): number => Number(cell.getAttribute(name) ?? 1);
  const rows = table.querySelectorAll("tr").filter((row) => row.closest("table") === table);
  const withColumnFillers = (cell: HTMLElement): HTMLElement[] => {
    const fillers = Array.from({ length: spanOf(cell, "colspan") - 1 }, () => emptyCell(spanOf(cell, "rowspan")));
    return [cell, ...fillers.flat()];
  };
  const grid = rows.map((row) => (row.childNodes as HTMLElement[]).flatMap(withColumnFillers));
  for (const [rowIndex, cells] of grid.entries()) {
    for (const [columnIndex, cell] of cells.entries()) {
      const rowspan = spanOf(cell, "rowspan");
      if (rowspan > 1) grid[rowIndex + 1]?.splice(columnIndex, 0, ...emptyCell(rowspan - 1));
    }
    rows[rowIndex]?.set_content(cells);
  }
}

/** Returns the uncompressed size that the archive declares. A zip bomb that lies hits the converter's memory limit. */
function unpackedSize(zip: Uint8Array): number {
  let size = 0;
  unzipSync(zip, {
    filter({ originalSize }): boolean {
      size += originalSize;
      return false;
    },
  });
  return size;
}
