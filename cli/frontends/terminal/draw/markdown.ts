// Draws a model's Markdown as styled lines. It never emits terminal hyperlinks or other active escape sequences.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { highlight } from "./code.ts";
import { type Formatter, widthOf } from "./formatter.ts";
import { tryWithTimeout } from "./time-limit.ts";

const PARSE_TIMEOUT_MS = 1000;
const MAX_DEPTH = 8;
const RULE_CELLS = 40;

export function drawMarkdown(formatter: Formatter, text: string, parseMs: number = PARSE_TIMEOUT_MS): string[] {
  const tokens = formatter.style.plain ? undefined : tryWithTimeout(parseMs, () => Lexer.lex(text));
  return tokens ? drawBlocks(formatter, tokens, 0) : formatter.wrap(text);
}

/** A blank line separates the blocks, unless `isTight` is set. */
function drawBlocks(formatter: Formatter, tokens: Token[], depth: number, isTight = false): string[] {
  const visible = (tokens as MarkedToken[]).filter(({ type, raw }) => type !== "space" && raw.trim());
  return visible.flatMap((token, index) => {
    const lines = drawBlock(formatter, token, depth);
    return index === 0 || isTight ? lines : ["", ...lines];
  });
}

function drawBlock(formatter: Formatter, token: MarkedToken, depth: number): string[] {
  if (depth > MAX_DEPTH) return formatter.wrap(token.raw.trimEnd());
  switch (token.type) {
    case "heading": {
      const text = drawInline(formatter, token.tokens);
      const heading = token.depth > 2 ? text : formatter.paint("underlined", text);
      return formatter.wrap(formatter.paint("strong", heading));
    }
    case "code": {
      const language = token.lang?.split(/\s/)[0] ?? "";
      return formatter.wrapCode(highlight(formatter, token.text, language), "  ");
    }
    case "blockquote": {
      const lines = drawBlocks(formatter.inset(2), token.tokens, depth + 1);
      return lines.map((line) => `${formatter.paint("quiet", "│")} ${line}`);
    }
    case "list":
      return drawList(formatter, token, depth);
    case "table":
      return drawTable(formatter, token);
    case "hr":
      return [formatter.paint("quiet", "─".repeat(Math.max(Math.min(formatter.width, RULE_CELLS), 1)))];
    case "paragraph":
    case "text":
      return formatter.wrap(token.tokens ? drawInline(formatter, token.tokens) : token.text);
    default:
      return formatter.wrap(token.raw.trimEnd());
  }
}

function drawList(formatter: Formatter, { items, ordered, start }: Tokens.List, depth: number): string[] {
  return items.flatMap((item, index) => {
    const bullet = ordered ? `${Number(start) + index}.` : "-";
    const checkbox = item.checked ? "[x] " : "[ ] ";
    const prefix = `${bullet} ${item.task ? checkbox : ""}`;
    const [first = "", ...rest] = drawBlocks(formatter.inset(prefix.length), item.tokens, depth + 1, true);
    return [prefix + first, ...rest.map((line) => " ".repeat(prefix.length) + line)];
  });
}

function drawTable(formatter: Formatter, { header, rows }: Tokens.Table): string[] {
  const head = header.map((cell) => formatter.paint("strong", drawInline(formatter, cell.tokens)));
  const body = rows.map((row) => row.map((cell) => drawInline(formatter, cell.tokens)));
  const rule = head.map((cell) => formatter.paint("quiet", "─".repeat(Math.max(widthOf(cell), 1))));
  return formatter.table([head, rule, ...body]);
}

function drawInline(formatter: Formatter, tokens: Token[], depth = 0): string {
  return (tokens as MarkedToken[])
    .map((token) => (depth > MAX_DEPTH ? token.raw : drawSpan(formatter, token, depth + 1)))
    .join("");
}

function drawSpan(formatter: Formatter, token: MarkedToken, depth: number): string {
  switch (token.type) {
    case "strong":
      // Underscores are left as typed, because __init__ is far more often an identifier than bold text.
      return token.raw.startsWith("_")
        ? token.raw
        : formatter.paint("strong", drawInline(formatter, token.tokens, depth));
    case "em":
      return formatter.paint("italic", drawInline(formatter, token.tokens, depth));
    case "del":
      // A single tilde is left as typed, because it usually means "about" or the home directory.
      return token.raw.startsWith("~~")
        ? formatter.paint("struck", drawInline(formatter, token.tokens, depth))
        : token.raw;
    case "codespan":
      return formatter.style.colour ? formatter.paint("accent", token.text) : token.raw;
    case "link":
    case "image":
      return token.text === token.href || token.raw === token.text
        ? formatter.paint("underlined", token.text)
        : `${drawInline(formatter, token.tokens, depth)} (${formatter.paint("underlined", token.href)})`;
    case "br":
      return "\n";
    case "escape":
      return token.text;
    default:
      return token.raw;
  }
}
