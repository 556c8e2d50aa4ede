// A model's Markdown. HTML in it stays text, no image is fetched, and a link shows where it leads.
import { Lexer, type MarkedToken, type Token } from "marked";
import { Fragment, memo, type ReactNode } from "react";
import { plain } from "../../../view/text.ts";

const MAX_DEPTH = 12;
/** Parsing some texts takes time by the square of their length. */
const MAX_PARSED_CHARS = 30_000;

export const Markdown = memo(function Markdown({ text }: { text: string }): ReactNode {
  const source = plain(text);
  return <div className="prose">{parsed(source) ?? <p className="as-is">{source}</p>}</div>;
});

function parsed(text: string): ReactNode {
  try {
    return text.length > MAX_PARSED_CHARS ? undefined : all(Lexer.lex(text), 0);
  } catch {
    return undefined;
  }
}

function all(tokens: Token[], depth: number): ReactNode {
  return each(tokens as MarkedToken[], (token) => (depth > MAX_DEPTH ? token.raw : one(token, depth + 1)));
}

function each<T>(items: T[], draw: (item: T) => ReactNode): ReactNode {
  return Object.entries(items).map(([key, item]) => <Fragment key={key}>{draw(item)}</Fragment>);
}

function one(token: MarkedToken, depth: number): ReactNode {
  const inner = "tokens" in token && token.tokens ? all(token.tokens, depth) : undefined;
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
    case "list": {
      const items = each(token.items, ({ task, checked, tokens }) => (
        <li className={task ? "task" : undefined}>
          {task && (checked ? "☑ " : "☐ ")}
          {all(tokens, depth)}
        </li>
      ));
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          <tbody>
            <tr>
              {each(token.header, ({ tokens }) => (
                <th>{all(tokens, depth)}</th>
              ))}
            </tr>
            {each(token.rows, (row) => (
              <tr>
                {each(row, ({ tokens }) => (
                  <td>{all(tokens, depth)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      );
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
