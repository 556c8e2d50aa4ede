// Renders a model's Markdown safely: HTML is shown as text, images are not fetched, and a link's tooltip shows its URL.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { Fragment, memo, type ReactNode } from "react";
import { plain } from "../../../view/text.ts";

const MAX_DEPTH = 12;
/** Longer texts are shown unformatted, because parsing can take quadratic time. */
const MAX_PARSED_CHARS = 30_000;

export const Markdown = memo(function Markdown({ text }: { text: string }): ReactNode {
  const source = plain(text);
  return <div className="prose">{tryDrawMarkdown(source) ?? <p className="as-is">{source}</p>}</div>;
});

function tryDrawMarkdown(text: string): ReactNode {
  try {
    return text.length > MAX_PARSED_CHARS ? undefined : drawTokens(Lexer.lex(text), 0);
  } catch {
    return undefined;
  }
}

function drawTokens(tokens: Token[], depth: number): ReactNode {
  return drawEach(tokens as MarkedToken[], (token) => (depth > MAX_DEPTH ? token.raw : drawToken(token, depth + 1)));
}

function drawEach<T>(items: T[], draw: (item: T) => ReactNode): ReactNode {
  return Object.entries(items).map(([key, item]) => <Fragment key={key}>{draw(item)}</Fragment>);
}

function drawToken(token: MarkedToken, depth: number): ReactNode {
  const inner = "tokens" in token && token.tokens ? drawTokens(token.tokens, depth) : undefined;
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return <p>{inner}</p>;
    case "heading":
      return <h3>{inner}</h3>;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return <token.type>{inner}</token.type>;
    case "br":
    case "hr":
      return <token.type />;
    case "code":
      return <pre>{token.text}</pre>;
    case "codespan":
      return <code>{token.text}</code>;
    case "list":
      return drawList(token, depth);
    case "table":
      return drawTable(token, depth);
    case "link":
      return /^https?:\/\//i.test(token.href) ? (
        <a href={token.href} title={token.href} target="_blank" rel="noreferrer">
          {inner}
        </a>
      ) : (
        <span title={token.href}>{inner}</span>
      );
    case "text":
    case "escape":
      return inner ?? token.text;
    case "html":
      return token.block ? <p className="as-is">{token.raw}</p> : token.raw;
    default:
      return token.raw;
  }
}

function drawList(list: Tokens.List, depth: number): ReactNode {
  const items = drawEach(list.items, ({ task, checked, tokens }) => (
    <li className={task ? "task" : undefined}>
      {task && (checked ? "☑ " : "☐ ")}
      {drawTokens(tokens, depth)}
    </li>
  ));
  return list.ordered ? <ol start={Number(list.start)}>{items}</ol> : <ul>{items}</ul>;
}

function drawTable({ header, rows }: Tokens.Table, depth: number): ReactNode {
  const drawRow = (Cell: "th" | "td", cells: Tokens.TableCell[]): ReactNode => (
    <tr>
      {drawEach(cells, ({ tokens }) => (
        <Cell>{drawTokens(tokens, depth)}</Cell>
      ))}
    </tr>
  );
  return (
    <table>
      <tbody>
        {drawRow("th", header)}
        {drawEach(rows, (row) => drawRow("td", row))}
      </tbody>
    </table>
  );
}
