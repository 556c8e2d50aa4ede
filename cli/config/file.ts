// Reading one TOML file. No message here quotes a value, since the mistake may be a pasted key.
import { readFileSync, statSync } from "node:fs";
import { parse, TomlError } from "smol-toml";
import * as z from "zod";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { type Config, ConfigFile } from "./schema.ts";

const MAX_FILE_BYTES = 1024 * 1024;
const KEY_LIKE = /(^|[_-]|api)(key|token|secret|password)$|^authorization$/;

export function readText(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES} bytes`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new Refusal(`${path} cannot be read: ${messageOf(error)}`);
  }
}

export function parseConfig(text: string, path: string): Config {
  const parsed = ConfigFile.safeParse(lowerKeys(parseToml(text, path), path));
  if (parsed.success) return parsed.data;
  throw new Refusal(
    parsed.error.issues
      .flatMap(describe)
      .map((problem) => `${path}: ${problem}`)
      .join("\n"),
  );
}

function parseToml(text: string, path: string): unknown {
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

function lowerKeys(value: unknown, path: string): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value) || value instanceof Date) return value;
  const entries = Object.entries(value).map(([key, inner]) => [key.toLowerCase(), lowerKeys(inner, path)] as const);
  const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) < index);
  if (twice) throw new Refusal(`${path}: ${twice[0]} is given twice, in different letter case. Remove one.`);
  return Object.fromEntries(entries);
}

function describe(issue: z.core.$ZodIssue): string[] {
  const at = issue.path.map(String);
  if (issue.code !== "unrecognized_keys") return [`${at.join(".")}: ${issue.message}`];
  return issue.keys.map((key) => {
    const name = [...at, key].join(".");
    return KEY_LIKE.test(key)
      ? `${name}: an API key does not belong in a file. Remove it, and store the key with qi login, or export it in a variable and name that with api_key_env under [providers.NAME].`
      : `unknown key ${name}. Remove it, or use one of: ${keysAt(at).join(", ")}`;
  });
}

function keysAt(path: readonly string[]): string[] {
  let schema = z.toJSONSchema(ConfigFile, { io: "input" }) as z.core.JSONSchema.JSONSchema;
  for (const key of path) schema = (schema.properties?.[key] ?? schema.additionalProperties) as typeof schema;
  const names = typeof schema.propertyNames === "object" ? schema.propertyNames.enum : undefined;
  return names?.map(String) ?? Object.keys(schema.properties ?? {});
}
