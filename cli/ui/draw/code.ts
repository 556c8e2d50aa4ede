// Code and diffs, in colour.
import { common, createLowlight } from "lowlight";
import { within } from "./deadline.ts";
import type { Mark, Pen } from "./pen.ts";

type Lowlight = ReturnType<typeof createLowlight>;
type Node = ReturnType<Lowlight["highlight"]>["children"][number];

const MAX_HIGHLIGHTED_CHARS = 50_000;
const HIGHLIGHT_MS = 500;
const SCOPES: [RegExp, Mark][] = [
  [/comment|quote|meta/, "quiet"],
  [/keyword|selector-tag|name/, "caution"],
  [/string|regexp|addition/, "good"],
  [/number|literal|built_in|type|attr|variable|symbol/, "accent"],
  [/deletion/, "bad"],
  [/title|section/, "strong"],
];

let lowlight: Lowlight | undefined;

export function highlight(pen: Pen, code: string, language: string): string {
  if (!language || !pen.style.colour || code.length > MAX_HIGHLIGHTED_CHARS) return code;
  lowlight ??= createLowlight(common);
  const tree = lowlight.registered(language) && within(HIGHLIGHT_MS, () => lowlight?.highlight(language, code));
  if (!tree) return code;
  const paint = (node: Node, outer: Mark): string => {
    if (node.type === "text") return pen.in(outer, node.value);
    if (node.type !== "element") return "";
    const mark = SCOPES.find(([scope]) => scope.test(String(node.properties.className)))?.[1] ?? "normal";
    return node.children.map((child) => paint(child, mark)).join("");
  };
  return tree.children.map((node) => paint(node, "normal")).join("");
}

export interface DiffLine {
  lead: string;
  text: string;
  mark: Mark;
}

/** A unified diff's lines, each with its number in the file. */
export function diffLines(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let [old, now, left, name] = [0, 0, 0, ""];
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    if (hunk) {
      if (lines.at(-1)?.lead) lines.push({ lead: "     ", text: "⋮", mark: "quiet" });
      [old, now, left] = [Number(hunk[1]), Number(hunk[3]), Number(hunk[2] ?? 1) + Number(hunk[4] ?? 1)];
    } else if (left > 0 && /^[-+ ]/.test(text)) {
      const [sign] = text;
      lines.push({
        lead: `${String(sign === "-" ? old : now).padStart(4)} `,
        text,
        mark: sign === "+" ? "good" : sign === "-" ? "bad" : "quiet",
      });
      [old, now, left] = [old + Number(sign !== "+"), now + Number(sign !== "-"), left - (sign === " " ? 2 : 1)];
    } else if (text.startsWith("--- ")) name = text.slice(4);
    else if (text.startsWith("+++ ")) {
      const path = (text.includes("/dev/null") ? name : text.slice(4)).replace(/^[ab]\//, "");
      lines.push({ lead: "", text: path, mark: "strong" });
    } else if (!/^(\\|diff --git|(new|deleted) file mode)/.test(text)) lines.push({ lead: "", text, mark: "quiet" });
  }
  return lines;
}
