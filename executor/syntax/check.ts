// The first syntax error in a text, by the parser of its format.
import { parseXml, XmlError } from "@rgrove/parse-xml";
import JSON5 from "json5";
import { printParseErrorCode, visit as visitJson } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { isAlias, isScalar, type ParsedNode, parseAllDocuments, visit as visitYaml } from "yaml";
import type { Format } from "./formats.ts";

interface Fault {
  offset: number;
  problem: string;
}

const EXCERPT_CHARS = 60;
const MAX_PROBLEM_CHARS = 200;
const QUOTED = /"[^"\n]*"|'[^'\n]*'/g;
/** Helm, Jinja, Handlebars, ERB and Maven. GitHub's `${{` is plain YAML. */
const TEMPLATE = /(?<!\$)\{\{[-~]?\s*[\w.$#/(]|\{%|\{#\s|<%|[:=] +@[\w.-]+@/;
const JSON_PROBLEMS: Record<string, string> = {
  InvalidSymbol: "this is not a JSON value; strings and names take double quotes",
  InvalidCommentToken: "JSON has no comments",
  PropertyNameExpected: "a name in double quotes is expected; no comma may follow the last member",
  InvalidCharacter: "a control character in a string must be escaped",
};

const PARSERS: Record<Format, (text: string) => Fault | undefined> = {
  JSON: (text) => json(text, false),
  JSONC: (text) => json(text, true),
  JSON5: json5,
  "JSON Lines": jsonLines,
  YAML: yaml,
  TOML: toml,
  XML: xml,
};

/** What to tell the model of a file that now holds `after`. Empty if all is well. */
export function describeSyntax(named: Format, before: string, after: string): string {
  const format = named === "JSON" && hasComments(before) ? "JSONC" : named;
  const fault = faultIn(format, after);
  if (!fault) return "";
  const lines = after.slice(0, fault.offset).split("\n");
  const column = lines.at(-1)?.length ?? 0;
  const excerpt = after.slice(fault.offset - Math.min(column, EXCERPT_CHARS), fault.offset + EXCERPT_CHARS);
  const problem = fault.problem.slice(0, MAX_PROBLEM_CHARS);
  return [
    `The file was written, but has a ${format} syntax error at line ${lines.length}, column ${column + 1}: ${problem}`,
    excerpt.split(/\r?\n/, 1)[0]?.trimEnd(),
    faultIn(format, before) && "It was not valid before this change either.",
  ]
    .filter(Boolean)
    .join("\n")
    .toWellFormed();
}

/** What follows a template's first tag has no syntax until it is filled in. */
function faultIn(format: Format, text: string): Fault | undefined {
  const fault = text.trim() ? PARSERS[format](text) : undefined;
  if (!fault) return undefined;
  const lineEnd = text.indexOf("\n", fault.offset);
  const bare = text
    .slice(0, lineEnd < 0 ? undefined : lineEnd)
    .replace(QUOTED, (quoted) => (quoted.lastIndexOf("{{") > quoted.lastIndexOf("}}") ? quoted : '""'));
  return TEMPLATE.test(bare) ? undefined : fault;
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

function json(text: string, lenient: boolean): Fault | undefined {
  let fault: Fault | undefined;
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

function jsonLines(text: string): Fault | undefined {
  for (const { 0: line, index } of text.matchAll(/[^\r\n]+/g)) {
    const fault = json(line, false);
    if (fault) return { ...fault, offset: index + fault.offset };
  }
  return undefined;
}

function json5(text: string): Fault | undefined {
  try {
    JSON5.parse(text);
    return undefined;
  } catch (error) {
    const [, problem, line, column] = /^SyntaxError: JSON5: (.*) at (\d+):(\d+)$/.exec(String(error)) ?? [];
    if (!problem) throw error;
    return { offset: offsetOf(text, Number(line), Number(column)), problem };
  }
}

function yaml(text: string): Fault | undefined {
  // Compose files merge several maps by repeating `<<`.
  const uniqueKeys = (a: ParsedNode, b: ParsedNode): boolean =>
    isScalar(a) && isScalar(b) && a.value === b.value && a.source !== "<<";
  for (const document of parseAllDocuments(text, { prettyErrors: false, uniqueKeys })) {
    const [error] = document.errors;
    if (error?.code === "RESOURCE_EXHAUSTION") throw new RangeError(error.message);
    if (error) return { offset: error.pos[0], problem: error.message };
    const anchors = new Set<string | undefined>();
    let fault: Fault | undefined;
    visitYaml(document, {
      Node(_, node): void {
        if (!isAlias(node)) anchors.add(node.anchor);
        else if (!anchors.has(node.source))
          fault ??= { offset: node.range?.[0] ?? 0, problem: "no anchor has this name; to mean text, quote it" };
      },
    });
    if (fault) return fault;
  }
  return undefined;
}

function toml(text: string): Fault | undefined {
  try {
    parseToml(text, { integersAsBigInt: true });
    return undefined;
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const problem = error.message.replace(/^Invalid TOML document: |\n.*/gs, "");
    return { offset: offsetOf(text, error.line, error.column), problem };
  }
}

/** A DTD is never read, so the entities that it may define are taken on trust, and none is expanded. */
function xml(text: string): Fault | undefined {
  try {
    parseXml(text, { ignoreUndefinedEntities: text.includes("<!DOCTYPE") });
    return undefined;
  } catch (error) {
    if (!(error instanceof XmlError)) throw error;
    return { offset: offsetOf(text, error.line, error.column), problem: error.message.replace(/ \(line .*/s, "") };
  }
}

function offsetOf(text: string, line: number, column: number): number {
  return text.split("\n", line - 1).reduce((sum, { length }) => sum + length + 1, 0) + Math.max(column - 1, 0);
}
