// Code and diffs, in colour.
import { common, createLowlight } from "lowlight";
import { tryWithin } from "./deadline.ts";
import type { Formatter, TextStyle } from "./formatter.ts";

type Lowlight = ReturnType<typeof createLowlight>;
type Node = ReturnType<Lowlight["highlight"]>["children"][number];

const MAX_HIGHLIGHTED_CHARS = 50_000;
const HIGHLIGHT_MS = 500;
const SCOPES: [RegExp, TextStyle][] = [
  [/comment|quote|meta/, "quiet"],
  [/keyword|selector-tag|name/, "caution"],
  [/string|regexp|addition/, "good"],
  [/number|literal|built_in|type|attr|variable|symbol/, "accent"],
  [/deletion/, "bad"],
  [/title|section/, "strong"],
];

let lowlight: Lowlight | undefined;

export function highlight(formatter: Formatter, code: string, language: string): string {
  if (!language || !formatter.style.colour || code.length > MAX_HIGHLIGHTED_CHARS) return code;
  lowlight ??= createLowlight(common);
  const tree = lowlight.registered(language) && tryWithin(HIGHLIGHT_MS, () => lowlight?.highlight(language, code));
  if (!tree) return code;
  const paint = (node: Node, outer: TextStyle): string => {
    if (node.type === "text") return formatter.paint(outer, node.value);
    if (node.type !== "element") return "";
    const mark = SCOPES.find(([scope]) => scope.test(String(node.properties.className)))?.[1] ?? "normal";
    return node.children.map((child) => paint(child, mark)).join("");
  };
  return tree.children.map((node) => paint(node, "normal")).join("");
}
