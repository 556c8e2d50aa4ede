import { randomBytes } from "node:crypto";
import { deflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { chineseLine, docx, line, notebook, paragraph, pdf, table } from "../../support/documents.ts";
import { withFailpoints } from "../../support/failpoints.ts";
import { call, edit, read } from "../../support/model.ts";
import { ownHome, run, sharedHome } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const home = sharedHome();
const LONG = pdf(Array.from({ length: 52 }, (_, index) => line(`Text ${index + 1}`)));
const REPORT = docx(
  paragraph("Plan", "Heading1"),
  paragraph("第一步"),
  table(["A>", "C"], ["1", "2\nb", "3"], ["^", "5", "6"]),
);

test("a PDF or docx is told by its bytes, and comes as Markdown by page and by line", async () => {
  const title = [line("Title", 700, 20), line("One line,", 660), line("the next.", 648), line("Apart.", 600)];
  const field = "/Annots[<</Subtype/Widget/FT/Tx/T(Name)/V(Ada)/Rect[0 0 9 9]>>]";
  const workspace = home.workspace({
    paper: pdf([title.join("\n"), chineseLine("C4E3BAC3"), ""]),
    "form.pdf": pdf([line("Form")], { page: field }),
    "long.pdf": LONG,
    "report.bin": REPORT,
    "text.pdf": "only text",
  });
  const calls = [
    read("paper"),
    read("form.pdf", { pages: 1 }),
    read("long.pdf", { offset: 199 }),
    read("long.pdf", { pages: "51-99", limit: 5 }),
    read("report.bin"),
    read("text.pdf"),
  ];
  expect((await run(home, workspace, [calls, "ok"])).model.results()).toEqual([
    "[PDF, pages 1-3 of 3]\n\n## Page 1\n\n### Title\n\nOne line,\nthe next.\n\nApart.\n\n## Page 2\n\n你好\n\n## Page 3\n\n[No text. It may be a scan, and there is no OCR]\n",
    expect.stringContaining("Form\n\n- Name: Ada"),
    expect.stringMatching(/^## Page 50\n\nText 50\n\n\[continue with pages="51-52"/),
    "[PDF, pages 51-52 of 52]\n\n## Page 51\n\nText 51\n\n[lines 1-5 of 9; continue with offset=6]",
    "# Plan\n\n第一步\n\n| A |     | C |\n| - | --- | - |\n| 1 | 2 b | 3 |\n|   | 5   | 6 |\n",
    "only text",
  ]);
});

test("a document that cannot be read says why", async () => {
  const lock = `<${"ab".repeat(32)}>`;
  const bomb = docx(paragraph(randomBytes(2 ** 19).toString("hex")));
  bomb.writeUInt32LE(2 ** 28 + 1, bomb.lastIndexOf("PK\x01\x02") + 24);
  const files = {
    "locked.pdf": pdf([line("a")], {
      trailer: `/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O${lock}/U${lock}>>`,
    }),
    "locked.docx": Buffer.from("d0cf11e0a1b11ae1", "hex"),
    "scan.pdf": pdf([""]),
    "torn.pdf": LONG.subarray(0, 40),
    "torn.docx": REPORT.subarray(0, 100),
    "bomb.docx": bomb,
    "torn.ipynb": '{"cells": [',
  };
  const calls = [
    ...Object.keys(files).map((name) => read(name)),
    read("scan.pdf", { pages: "2" }),
    read("scan.pdf", { pages: "3-1" }),
    read("torn.ipynb", { pages: "raw" }),
  ];
  const { outcomes } = await run(home, home.workspace(files), [calls, "ok"]);
  expect(outcomes.map((outcome) => outcome.replace("failed ", ""))).toEqual([
    "ENCRYPTED_DOCUMENT",
    "ENCRYPTED_DOCUMENT",
    "NO_TEXT",
    "BAD_DOCUMENT",
    "BAD_DOCUMENT",
    "FILE_TOO_LARGE",
    "BAD_DOCUMENT",
    "OFFSET_PAST_END",
    "INVALID_ARGUMENTS",
    "completed",
  ]);
});

test("a notebook is edited as it was shown, and the rest of its JSON stays", async () => {
  const outputs = [
    { output_type: "stream", text: ["hi\n"] },
    { output_type: "display_data", data: { "image/png": "AAAA", "text/plain": "<Figure>" } },
    { output_type: "error", ename: "E", evalue: "bad", traceback: ["\x1b[31mE\x1b[0m: bad"] },
  ];
  const book = (code: string, name = "x") => notebook(["markdown", `About ${name}`], ["code", code, outputs]);
  const workspace = home.workspace({ "a.ipynb": book('x = "hi"\nprint(x)'), "b.ipynb": book("1") });
  const changes = () => {
    workspace.write("b.ipynb", book("2"));
    return [
      edit("a.ipynb", '"hi"\nprint(', '"你好\\n"\n\nshow('),
      edit("a.ipynb", "x", "y"),
      edit("a.ipynb", "x", "y", { replace_all: true }),
      edit("a.ipynb", '"python"', '"julia"'),
      edit("b.ipynb", "About", "On"),
    ];
  };
  const turns = [[read("a.ipynb", { pages: "2" }), read("b.ipynb")], changes, "ok"];
  const { outcomes, model } = await run(home, workspace, turns, ["--allow", "write"]);
  expect(model.results()[0]).toMatch(
    /^\[notebook, cells 2-2 of 2.*\n\n## Cell 2 \(code\)\n\n```python\nx = "hi"\nprint\(x\)\n```\n\nOutput:\n```\nhi\n<Figure>\n\[image\/png\]\nE: bad\n```\n\n\[edit/,
  );
  expect(outcomes.slice(2)).toEqual([
    "completed",
    "failed AMBIGUOUS_MATCH",
    "completed",
    "completed",
    "failed STALE_READ",
  ]);
  expect(workspace.read("a.ipynb")).toBe(book('y = "你好\\n"\n\nshow(y)', "y").replace("python", "julia"));
});

test("an attached or fetched document is converted too, and its later pages can be read", async () => {
  const server = await startServer((_, response) => response.end(Buffer.concat([LONG, Buffer.alloc(2 ** 21, " ")])));
  const workspace = home.workspace({ "r.docx": REPORT, "c.toml": `network.fetch_private = ["${server.host}"]` });
  const later = ({ body }) => read(/artifact:\/\/\w+/.exec(body.messages.at(-1).content)[0], { pages: "52" });
  const flags = ["--allow", "network", "--config", "c.toml", "--attach", "r.docx"];
  const { model } = await run(home, workspace, [call("fetch", { url: server.url }), later, "ok"], flags);
  expect(JSON.stringify(model.requests[0].body.messages)).toContain("# Plan\\n\\n第一步");
  expect(model.results()).toEqual([expect.stringContaining("Text 50"), expect.stringContaining("Text 52")]);
});

test("a conversion is stopped at its limits of memory and time", async () => {
  const swollen = deflateSync(deflateSync(Buffer.alloc(2 ** 27, " "), { level: 1 })).toString("latin1");
  const workspace = home.workspace({
    "a.pdf": pdf([swollen], { stream: "/Filter[/FlateDecode/FlateDecode]" }),
    "a.docx": REPORT,
  });
  const small = await withFailpoints(ownHome(), { "document memory": () => 200 * 1024 * 1024 });
  const hasty = await withFailpoints(ownHome(), { "document timeout": () => 1 });
  const outcomes = [
    ...(await run(small, workspace, [read("a.pdf"), "ok"])).outcomes,
    ...(await run(hasty, workspace, [read("a.docx"), "ok"])).outcomes,
  ];
  expect(outcomes).toEqual(["failed FILE_TOO_LARGE", "failed TIMEOUT"]);
});
