// Reads a file of settings. No error message quotes a value, because it might be a pasted API key.
import { readFileSync, statSync } from "node:fs";
import { parse, TomlError } from "smol-toml";
import { messageOf, Refusal } from "./errors.ts";

const MAX_FILE_BYTES: number = 1024 * 1024;
/** These tables hold an MCP server's variable and header names, which keep their letter case. */
const CASE_SENSITIVE_TABLES = /^(env|headers)$/i;

export function readText(path: string, maxBytes: number = MAX_FILE_BYTES): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > maxBytes) throw new Error(`it is over ${maxBytes} bytes`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new Refusal(`${path} cannot be read: ${messageOf(error)}`);
  }
}

/** Parses TOML, and gives its keys in lower case. `path` is used only in error messages. */
export function parseToml(text: string, path: string): unknown {
  return lowercaseKeys(parseAsWritten(text, path), path);
}

function parseAsWritten(text: string, path: string): unknown {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw new Refusal(`${path} cannot be read: ${messageOf(error)}`);
    const [reason] = error.message.split("\n");
    throw new Refusal(
      `${path}, line ${error.line}, column ${error.column}: ${reason}. Settings look like: name = "value"`,
    );
  }
}

function lowercaseKeys(value: unknown, path: string): unknown {
  if (Array.isArray(value)) return value.map((each) => lowercaseKeys(each, path));
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  const entries = Object.entries(value).map(
    ([key, inner]) =>
      [key.toLowerCase(), CASE_SENSITIVE_TABLES.test(key) ? inner : lowercaseKeys(inner, path)] as const,
  );
  const seen = new Set<string>();
  for (const [key] of entries) {
    if (seen.has(key)) throw new Refusal(`${path}: ${key} is given twice, in different letter case. Remove one.`);
    seen.add(key);
  }
  return Object.fromEntries(entries);
}
