// Builds the smallest PDF, docx and notebook that their readers accept.
import { zipSync } from "fflate";

export const line = (text: string, y = 700, size = 10) => `BT /Latin ${size} Tf 50 ${y} Td (${text}) Tj ET`;

/** The line's font is not embedded, so only a CMap tells what its codes mean. */
export const chineseLine = (gbk: string) => `BT /Song 10 Tf 50 700 Td <${gbk}> Tj ET`;

const FONTS = `/Latin <</Type/Font/Subtype/Type1/BaseFont/Helvetica>>
/Song <</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/GBK-EUC-H/DescendantFonts[<</Type/Font
/Subtype/CIDFontType0/BaseFont/STSong-Light/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>
/FontDescriptor<</Type/FontDescriptor/FontName/STSong-Light/Flags 6>>>>]>>`;

/** Each page is a content stream, as latin1. Each option is added to the PDF dictionary of that name. */
export function pdf(pages: string[], { trailer = "", page = "", stream = "" } = {}) {
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, index) => `${3 + 2 * index} 0 R`).join(" ")}]
/MediaBox[0 0 612 792]/Resources<</Font<<${FONTS}>>>>>>`,
    ...pages.flatMap((content, index) => [
      `<</Type/Page/Parent 2 0 R/Contents ${4 + 2 * index} 0 R${page}>>`,
      `<</Length ${content.length}${stream}>>\nstream\n${content}\nendstream`,
    ]),
  ];
  let body = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    table += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const end = `trailer\n<</Size ${objects.length + 1}/Root 1 0 R${trailer}>>\nstartxref\n${body.length}\n%%EOF\n`;
  return Buffer.from(body + table + end, "latin1");
}

export const paragraph = (text: string, style = "Normal") =>
  `<w:p><w:pPr><w:pStyle w:val="${style}"/></w:pPr><w:r><w:t>${text}</w:t></w:r></w:p>`;

/** A cell of "^" is merged with the one above, and one that ends in ">" takes two columns. */
function cell(text: string) {
  const merge = `<w:vMerge w:val="${text === "^" ? "continue" : "restart"}"/>`;
  const width = `<w:gridSpan w:val="${text.endsWith(">") ? 2 : 1}"/>`;
  const lines = text.replace(/>$/, "").split("\n");
  const paragraphs = lines.map((each) => paragraph(each)).join("");
  return `<w:tc><w:tcPr>${width}${merge}</w:tcPr>${paragraphs}</w:tc>`;
}

export const table = (...rows: string[][]) =>
  `<w:tbl>${rows.map((row) => `<w:tr>${row.map(cell).join("")}</w:tr>`).join("")}</w:tbl>`;

export function docx(...blocks: string[]) {
  const xml = `<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body>${blocks.join("")}</w:body></w:document>`;
  return Buffer.from(zipSync({ "word/document.xml": Buffer.from(xml) }));
}

/** Returns a notebook's JSON, formatted as Jupyter formats it. */
export function notebook(...cells: [type: string, source: string, outputs?: object[]][]) {
  const json = {
    cells: cells.map(([cell_type, source, outputs]) => ({ cell_type, outputs, source: source.split(/(?<=\n)/) })),
    metadata: { kernelspec: { language: "python" } },
    nbformat: 4,
  };
  return `${JSON.stringify(json, null, 1)}\n`;
}
