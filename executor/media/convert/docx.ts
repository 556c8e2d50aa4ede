import { unzipSync } from "fflate";
import mammoth from "mammoth";
import { NodeHtmlMarkdown } from "node-html-markdown";
import { type HTMLElement, parse } from "node-html-parser";
import { MAX_UNPACKED_BYTES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import type { Converted, Job } from "./job.ts";

export async function convert({ bytes, first, last }: Job): Promise<Converted> {
  const buffer = Buffer.from(bytes);
  if (buffer.toString("latin1", 0, 2) !== "PK") {
    throw new ToolFailure(
      "ENCRYPTED_DOCUMENT",
      "This Word file has a password, or is in the old .doc format. Ask the user for a plain docx or a PDF.",
    );
  }
  if (unpackedSize(bytes) > MAX_UNPACKED_BYTES)
    throw new ToolFailure("FILE_TOO_LARGE", `This docx unpacks to over ${MAX_UNPACKED_BYTES} bytes.`);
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

/** A cell in Markdown is one line, where only a space can part what were paragraphs. */
function withPlainTables(html: string): string {
  const root = parse(html);
  for (const block of root.querySelectorAll("table :is(p, li, br, h1, h2, h3, h4, h5, h6)"))
    block.insertAdjacentHTML("afterend", " ");
  for (const table of root.querySelectorAll("table")) unmerge(table);
  return root.toString();
}

/** Without empty cells in place of the merged ones, the rest would slip into other columns. */
function unmerge(table: HTMLElement): void {
  const empty = (rowspan: number): HTMLElement[] => parse(`<td rowspan="${rowspan}"></td>`).querySelectorAll("td");
  const span = (cell: HTMLElement, name: string): number => Number(cell.getAttribute(name) ?? 1);
  const rows = table.querySelectorAll("tr").filter((row) => row.closest("table") === table);
  const grid = rows.map((row) =>
    (row.childNodes as HTMLElement[]).flatMap((cell) => [
      cell,
      ...Array.from({ length: span(cell, "colspan") - 1 }, () => empty(span(cell, "rowspan"))).flat(),
    ]),
  );
  for (const [y, cells] of grid.entries()) {
    for (const [x, cell] of cells.entries())
      if (span(cell, "rowspan") > 1) grid[y + 1]?.splice(x, 0, ...empty(span(cell, "rowspan") - 1));
    rows[y]?.set_content(cells);
  }
}

/** As the archive states it. One that lies meets the limit on memory. */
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
