// A model's Markdown, as lines for a terminal. Nothing in it becomes a link or markup that a terminal acts on.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { highlight } from "./code.ts";
import { within } from "./deadline.ts";
import { type Pen, widthOf } from "./pen.ts";

const PARSE_MS = 1000;
const MAX_DEPTH = 8;
const RULE_CELLS = 40;

export function markdown(pen: Pen, text: string, ms: number = PARSE_MS): string[] {
  const tokens = pen.style.plain ? undefined : within(ms, () => Lexer.lex(text));
  return tokens ? blocks(pen, tokens, 0) : pen.wrap(text);
}

function blocks(pen: Pen, tokens: Token[], depth: number, tight = false): string[] {
  return (tokens as MarkedToken[])
    .filter(({ type, raw }) => type !== "space" && raw.trim())
    .flatMap((token, index) => [...(index > 0 && !tight ? [""] : []), ...block(pen, token, depth)]);
}

function block(pen: Pen, token: MarkedToken, depth: number): string[] {
  if (depth > MAX_DEPTH) return pen.wrap(token.raw.trimEnd());
  switch (token.type) {
    case "heading":
      return pen.wrap(
        pen.in("strong", token.depth > 2 ? inline(pen, token.tokens) : pen.in("underlined", inline(pen, token.tokens))),
      );
    case "code":
      return pen.wrap(highlight(pen, token.text, token.lang?.split(/\s/)[0] ?? ""), "  ", "  ", true);
    case "blockquote":
      return blocks(pen.inset(2), token.tokens, depth + 1).map((line) => `${pen.in("quiet", "│")} ${line}`);
    case "list":
      return token.items.flatMap((item, index) => {
        const box = item.task ? `[${item.checked ? "x" : " "}] ` : "";
        const lead = `${token.ordered ? `${Number(token.start) + index}.` : "-"} ${box}`;
        const lines = blocks(pen.inset(lead.length), item.tokens, depth + 1, true);
        return (lines.length > 0 ? lines : [""]).map((line, at) => (at === 0 ? lead : " ".repeat(lead.length)) + line);
      });
    case "table":
      return table(pen, token);
    case "hr":
      return [pen.in("quiet", "─".repeat(Math.max(Math.min(pen.width, RULE_CELLS), 1)))];
    case "paragraph":
    case "text":
      return pen.wrap(token.tokens ? inline(pen, token.tokens) : token.text);
    default:
      return pen.wrap(token.raw.trimEnd());
  }
}

function table(pen: Pen, { header, rows }: Tokens.Table): string[] {
  const head = header.map((cell) => pen.in("strong", inline(pen, cell.tokens)));
  const body = rows.map((row) => row.map((cell) => inline(pen, cell.tokens)));
  const rule = head.map((cell) => pen.in("quiet", "─".repeat(Math.max(widthOf(cell), 1))));
  return pen.table([head, rule, ...body]);
}

function inline(pen: Pen, tokens: Token[], depth = 0): string {
  return (tokens as MarkedToken[])
    .map((token) => (depth > MAX_DEPTH ? token.raw : span(pen, token, depth + 1)))
    .join("");
}

function span(pen: Pen, token: MarkedToken, depth: number): string {
  switch (token.type) {
    case "strong":
      // __init__.py is a name far more often than it is bold.
      return token.raw.startsWith("_") ? token.raw : pen.in("strong", inline(pen, token.tokens, depth));
    case "em":
      return pen.in("italic", inline(pen, token.tokens, depth));
    case "del":
      return token.raw.startsWith("~~") ? pen.in("struck", inline(pen, token.tokens, depth)) : token.raw;
    case "codespan":
      return pen.style.colour ? pen.in("accent", token.text) : token.raw;
    case "link":
    case "image":
      return token.text === token.href || token.raw === token.text
        ? pen.in("underlined", token.text)
        : `${inline(pen, token.tokens, depth)} (${pen.in("underlined", token.href)})`;
    case "br":
      return "\n";
    case "escape":
      return token.text;
    default:
      return token.raw;
  }
}
