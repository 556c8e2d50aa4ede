import { Refusal } from "../../proto/runtime/errors.ts";
import { readText } from "../config/file.ts";
import { type ParseError, parseJsonc, printParseErrorCode } from "./formats.ts";

/** Its message quotes nothing, since the file may hold a secret. */
export function parseJson(text: string, path: string): unknown {
  const errors: ParseError[] = [];
  const data: unknown = parseJsonc(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return data;
  const line = text.slice(0, first.offset).split("\n").length;
  throw new Refusal(
    `${path}, line ${line}: it is not valid JSON (${printParseErrorCode(first.error)
      .replace(/\B[A-Z]/g, " $&")
      .toLowerCase()}).`,
  );
}

export function readSchema(path: string): string {
  return schemaText(parseJson(readText(path), path), path);
}

export function schemaText(schema: unknown, name: string): string {
  if (typeof schema !== "object" || !schema || Array.isArray(schema))
    throw new Refusal(`${name} must be a JSON Schema, such as {"type": "object", "required": ["name"]}.`);
  return JSON.stringify(schema);
}
