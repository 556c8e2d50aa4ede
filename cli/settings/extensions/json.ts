import { Refusal } from "../../../proto/sys/errors.ts";
import { readText } from "../../../proto/sys/settings-file.ts";
import { type ParseError, parseJsonc, printParseErrorCode, visitJsonc } from "./formats.ts";

const MAX_DEPTH = 100;

/** Parses JSON with comments and trailing commas. An error never quotes the file, which may contain a secret. */
export function parseJson(text: string, path: string): unknown {
  checkDepth(text, path);
  const errors: ParseError[] = [];
  const data: unknown = parseJsonc(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return data;
  const line = text.slice(0, first.offset).split("\n").length;
  const reason = printParseErrorCode(first.error).replace(/\B[A-Z]/g, " $&");
  throw new Refusal(`${path}, line ${line}: it is not valid JSON (${reason.toLowerCase()}).`);
}

/** Deep nesting would overflow the stack, in the parser and in the code that walks its result. */
function checkDepth(text: string, path: string): void {
  let depth = 0;
  const enter = (): void => {
    if (++depth > MAX_DEPTH) throw new Refusal(`${path} is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
  };
  const leave = (): void => void depth--;
  visitJsonc(text, { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave });
}

export function readSchema(path: string): string {
  return serializeSchema(parseJson(readText(path), path), path);
}

export function serializeSchema(schema: unknown, name: string): string {
  if (typeof schema !== "object" || !schema || Array.isArray(schema))
    throw new Refusal(`${name} must be a JSON Schema, such as {"type": "object", "required": ["name"]}.`);
  return JSON.stringify(schema);
}
