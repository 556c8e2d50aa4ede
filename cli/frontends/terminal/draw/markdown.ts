// A model's Markdown, as lines for a terminal. Nothing in it becomes a link or markup that a terminal acts on.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { highlight } from "./code.ts";
import { tryWithin } from "./deadline.ts";
import { type Formatter, widthOf } from "./formatter.ts";

const PARSE_MS = 1000;
const MAX_DEPTH = 8;
const RULE_CELLS = 40;

export function drawMarkdown(formatter: Formatter, text: string, ms: number = PARSE_MS): string[] {
  const tokens = formatter.style.plain ? undefined : tryWithin(ms, () => Lexer.lex(text));
  return tokens ? blocks(formatter, tokens, 0) : formatter.wrap(text);
}

function blocks(formatter: Formatter, tokens: Token[], depth: number, tight = false): string[] {
  return (tokens as MarkedToken[])
    .filter(({ type, raw }) => type !== "space" && raw.trim())
    .flatMap((token, index) => [...(index > 0 && !tight ? [""] : []), ...block(formatter, token, depth)]);
}

function block(formatter: Formatter, token: MarkedToken, depth: number): string[] {
  if (depth > MAX_DEPTH) return formatter.wrap(token.raw.trimEnd());
  switch (token.type) {
    case "heading":
      return formatter.wrap(
        formatter.paint(
          "strong",
          token.depth > 2
            ? inline(formatter, token.tokens)
            : formatter.paint("underlined", inline(formatter, token.tokens)),
        ),
      );
    case "code":
      return formatter.wrap(highlight(formatter, token.text, token.lang?.split(/\s/)[0] ?? ""), "  ", "  ", true);
    case "blockquote":
      return blocks(formatter.inset(2), token.tokens, depth + 1).map(
        (line) => `${formatter.paint("quiet", "│")} ${line}`,
      );
    case "list":
      return token.items.flatMap((item, index) => {
        const box = item.task ? `[${item.checked ? "x" : " "}] ` : "";
        const lead = `${token.ordered ? `${Number(token.start) + index}.` : "-"} ${box}`;
        const lines = blocks(formatter.inset(lead.length), item.tokens, depth + 1, true);
        return (lines.length > 0 ? lines : [""]).map((line, at) => (at === 0 ? lead : " ".repeat(lead.length)) + line);
      });
    case "table":
      return table(formatter, token);
    case "hr":
      return [formatter.paint("quiet", "─".repeat(Math.max(Math.min(formatter.width, RULE_CELLS), 1)))];
    case "paragraph":
    case "text":
      return formatter.wrap(token.tokens ? inline(formatter, token.tokens) : token.text);
    default:
      return formatter.wrap(token.raw.trimEnd());
  }
}

function table(formatter: Formatter, { header, rows }: Tokens.Table): string[] {
  const head = header.map((cell) => formatter.paint("strong", inline(formatter, cell.tokens)));
  const body = rows.map((row) => row.map((cell) => inline(formatter, cell.tokens)));
  const rule = head.map((cell) => formatter.paint("quiet", "─".repeat(Math.max(widthOf(cell), 1))));
  return formatter.table([head, rule, ...body]);
}

function inline(formatter: Formatter, tokens: Token[], depth = 0): string {
  return (tokens as MarkedToken[])
    .map((token) => (depth > MAX_DEPTH ? token.raw : span(formatter, token, depth + 1)))
    .join("");
}

function span(formatter: Formatter, token: MarkedToken, depth: number): string {
  switch (token.type) {
    case "strong":
      // __init__.py is a name far more often than it is bold.
      return token.raw.startsWith("_") ? token.raw : formatter.paint("strong", inline(formatter, token.tokens, depth));
    case "em":
      return formatter.paint("italic", inline(formatter, token.tokens, depth));
    case "del":
      return token.raw.startsWith("~~") ? formatter.paint("struck", inline(formatter, token.tokens, depth)) : token.raw;
    case "codespan":
      return formatter.style.colour ? formatter.paint("accent", token.text) : token.raw;
    case "link":
    case "image":
      return token.text === token.href || token.raw === token.text
        ? formatter.paint("underlined", token.text)
        : `${inline(formatter, token.tokens, depth)} (${formatter.paint("underlined", token.href)})`;
    case "br":
      return "\n";
    case "escape":
      return token.text;
    default:
      return token.raw;
  }
}
