// Finds the first syntax error in a text, with the parser of its format.
import { parseXml, XmlError } from "@rgrove/parse-xml";
import JSON5 from "json5";
import { printParseErrorCode, visit as visitJson } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { isAlias, isScalar, type ParsedNode, parseAllDocuments, visit as visitYaml } from "yaml";
import type { Format } from "./formats.ts";

interface SyntaxFault {
  offset: number;
  problem: string;
}

const EXCERPT_CHARS = 60;
const MAX_PROBLEM_CHARS = 200;
const QUOTED = /"[^"\n]*"|'[^'\n]*'/g;
/** Matches a tag of Helm, Jinja, Handlebars, ERB or Maven. GitHub's `${{` is plain YAML. */
const TEMPLATE = /(?<!\$)\{\{[-~]?\s*[\w.$#/(]|\{%|\{#\s|<%|[:=] +@[\w.-]+@/;
const JSON_PROBLEMS: Record<string, string> = {
  InvalidSymbol: "this is not a JSON value; strings and names take double quotes",
  InvalidCommentToken: "JSON has no comments",
  PropertyNameExpected: "a name in double quotes is expected; no comma may follow the last member",
  InvalidCharacter: "a control character in a string must be escaped",
};

const PARSERS: Record<Format, (text: string) => SyntaxFault | undefined> = {
  JSON: (text) => checkJson(text, false),
  JSONC: (text) => checkJson(text, true),
  JSON5: checkJson5,
  "JSON Lines": checkJsonLines,
  YAML: checkYaml,
  TOML: checkToml,
  XML: checkXml,
};

/** Describes the first syntax error in `after` for the model, or returns an empty string if there is none. */
export function describeSyntax(formatByName: Format, before: string, after: string): string {
  const format = formatByName === "JSON" && hasComments(before) ? "JSONC" : formatByName;
  const fault = findFault(format, after);
  if (!fault) return "";
  const lines = after.slice(0, fault.offset).split("\n");
  const column = lines.at(-1)?.length ?? 0;
  const excerpt = after.slice(fault.offset - Math.min(column, EXCERPT_CHARS), fault.offset + EXCERPT_CHARS);
  const problem = fault.problem.slice(0, MAX_PROBLEM_CHARS);
  return [
    `The file was written, but has a ${format} syntax error at line ${lines.length}, column ${column + 1}: ${problem}`,
    excerpt.split(/\r?\n/, 1)[0]?.trimEnd(),
    findFault(format, before) && "It was not valid before this change either.",
  ]
    .filter(Boolean)
    .join("\n")
    .toWellFormed();
}

/**
 * Ignores an error on or after the line of a template's first tag, since a template is not valid until it is rendered.
 */
function findFault(format: Format, text: string): SyntaxFault | undefined {
  const fault = text.trim() ? PARSERS[format](text) : undefined;
  if (!fault) return undefined;
  const lineEnd = text.indexOf("\n", fault.offset);
  const throughFaultyLine = text.slice(0, lineEnd < 0 ? undefined : lineEnd);
  // A tag inside a string is only text, unless a quote inside the tag has ended that string early.
  const endsInsideTag = (quoted: string): boolean => quoted.lastIndexOf("{{") > quoted.lastIndexOf("}}");
  const withoutStrings = throughFaultyLine.replace(QUOTED, (quoted) => (endsInsideTag(quoted) ? quoted : '""'));
  return TEMPLATE.test(withoutStrings) ? undefined : fault;
}

function hasComments(text: string): boolean {
  let found = false;
  if (!/\/[/*]/.test(text)) return false;
  visitJson(text, {
    onComment(): void {
      found = true;
    },
  });
  return found;
}

function checkJson(text: string, lenient: boolean): SyntaxFault | undefined {
  let fault: SyntaxFault | undefined;
  visitJson(
    text,
    {
      onError(code, offset): void {
        const name = printParseErrorCode(code);
        fault ??= { offset, problem: JSON_PROBLEMS[name] ?? name.replace(/\B[A-Z]/g, " $&").toLowerCase() };
      },
    },
    { disallowComments: !lenient, allowTrailingComma: lenient, allowEmptyContent: true },
  );
  return fault;
}

function checkJsonLines(text: string): SyntaxFault | undefined {
  for (const { 0: line, index } of text.matchAll(/[^\r\n]+/g)) {
    const fault = checkJson(line, false);
    if (fault) return { ...fault, offset: index + fault.offset };
  }
  return undefined;
}

function checkJson5(text: string): SyntaxFault | undefined {
  try {
    JSON5.parse(text);
    return undefined;
  } catch (error) {
    // The position is parsed from json5's message. An error with any other wording is not a syntax error.
    const [, problem, line, column] = /^SyntaxError: JSON5: (.*) at (\d+):(\d+)$/.exec(String(error)) ?? [];
    if (!problem) throw error;
    return { offset: offsetOf(text, Number(line), Number(column)), problem };
  }
}

function checkYaml(text: string): SyntaxFault | undefined {
  // Compose files merge several maps by repeating `<<`.
  const uniqueKeys = (a: ParsedNode, b: ParsedNode): boolean =>
    isScalar(a) && isScalar(b) && a.value === b.value && a.source !== "<<";
  for (const document of parseAllDocuments(text, { prettyErrors: false, uniqueKeys })) {
    const [error] = document.errors;
    if (error?.code === "RESOURCE_EXHAUSTION") throw new RangeError(error.message);
    if (error) return { offset: error.pos[0], problem: error.message };
    const anchors = new Set<string | undefined>();
    let fault: SyntaxFault | undefined;
    visitYaml(document, {
      Node(_, node): void {
        if (!isAlias(node)) {
          anchors.add(node.anchor);
        } else if (!anchors.has(node.source)) {
          fault ??= { offset: node.range?.[0] ?? 0, problem: "no anchor has this name; to mean text, quote it" };
        }
      },
    });
    if (fault) return fault;
  }
  return undefined;
}

function checkToml(text: string): SyntaxFault | undefined {
  try {
    parseToml(text, { integersAsBigInt: true });
    return undefined;
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const problem = error.message.replace(/^Invalid TOML document: |\n.*/gs, "");
    return { offset: offsetOf(text, error.line, error.column), problem };
  }
}

/** DTDs are not read, so a document with a DOCTYPE may use undefined entities. They are never expanded. */
function checkXml(text: string): SyntaxFault | undefined {
  try {
    parseXml(text, { ignoreUndefinedEntities: text.includes("<!DOCTYPE") });
    return undefined;
  } catch (error) {
    if (!(error instanceof XmlError)) throw error;
    return { offset: offsetOf(text, error.line, error.column), problem: error.message.replace(/ \(line .*/s, "") };
  }
}

function offsetOf(text: string, line: number, column: number): number {
  const linesAbove = text.split("\n", line - 1);
  const lineStart = linesAbove.reduce((sum, { length }) => sum + length + 1, 0);
  return lineStart + Math.max(column - 1, 0);
}
