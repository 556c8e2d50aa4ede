// Validates TOML config files. No error message quotes a value, because it might be a pasted API key.
import * as z from "zod";
import { Refusal } from "../../proto/sys/errors.ts";
import { parseToml } from "../../proto/sys/settings-file.ts";
import { type Config, ConfigFile } from "./schema.ts";

const MAX_PROBLEMS = 20;
/** This is a misspelt limit, such as `daily_token`, and no secret. */
const COUNT_OF_TOKENS = /(daily|max|output|window)_token$/;
/** Matches config keys whose names suggest that the value is a secret. */
const SECRET_LIKE_NAME = /(^|[_-]|api)(key|token|secret|password)$|^authorization$/;

export function parseConfig(text: string, path: string): Config {
  return parseAs(ConfigFile, text, path);
}

/** Parses TOML with case-insensitive keys, and validates it. `path` is used only in error messages. */
export function parseAs<T>(schema: z.ZodType<T>, text: string, path: string): T {
  return validate(schema, parseToml(text, path), path);
}

export function validate<T>(schema: z.ZodType<T>, data: unknown, path: string): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, MAX_PROBLEMS).flatMap((issue) => describeIssue(issue, schema));
  throw new Refusal(problems.map((problem) => `${path}: ${problem}`).join("\n"));
}

function describeIssue(issue: z.core.$ZodIssue, schema: z.ZodType): string[] {
  const at = issue.path.map(String);
  if (issue.code !== "unrecognized_keys") return [[at.join("."), issue.message].filter(Boolean).join(": ")];
  return issue.keys.slice(0, MAX_PROBLEMS).map((key) => {
    const name = [...at, key].join(".");
    return schema === ConfigFile && SECRET_LIKE_NAME.test(key) && !COUNT_OF_TOKENS.test(key)
      ? `${name}: an API key does not belong in a file. Remove it, and store the key with qi login, or export it in a variable and name that with api_key_env under [providers.NAME].`
      : `unknown key ${name}. Remove it, or use one of: ${listKnownKeys(schema, at).join(", ")}`;
  });
}

function listKnownKeys(rootSchema: z.ZodType, path: readonly string[]): string[] {
  let schema = z.toJSONSchema(rootSchema, { io: "input" }) as z.core.JSONSchema.JSONSchema;
  for (const key of path)
    schema = (schema.properties?.[key] ?? schema.items ?? schema.additionalProperties) as typeof schema;
  const names = typeof schema.propertyNames === "object" ? schema.propertyNames.enum : undefined;
  return names?.map(String) ?? Object.keys(schema.properties ?? {});
}
