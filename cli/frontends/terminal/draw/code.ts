// Syntax highlighting for code.
import { common, createLowlight } from "lowlight";
import type { Formatter, TextStyle } from "./formatter.ts";
import { tryWithTimeout } from "./time-limit.ts";

type Lowlight = ReturnType<typeof createLowlight>;
type Node = ReturnType<Lowlight["highlight"]>["children"][number];

const MAX_HIGHLIGHTED_CHARS = 50_000;
const HIGHLIGHT_TIMEOUT_MS = 500;
/** Maps highlight.js class names to styles. The first match wins. */
const STYLE_BY_CLASS: [RegExp, TextStyle][] = [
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
  if (!lowlight.registered(language)) return code;
  const tree = tryWithTimeout(HIGHLIGHT_TIMEOUT_MS, () => lowlight?.highlight(language, code));
  if (!tree) return code;
  return tree.children.map((node) => paintNode(formatter, node, "normal")).join("");
}

function paintNode(formatter: Formatter, node: Node, parentStyle: TextStyle): string {
  if (node.type === "text") return formatter.paint(parentStyle, node.value);
  if (node.type !== "element") return "";
  const className = String(node.properties.className);
  const style = STYLE_BY_CLASS.find(([scope]) => scope.test(className))?.[1] ?? "normal";
  return node.children.map((child) => paintNode(formatter, child, style)).join("");
}
