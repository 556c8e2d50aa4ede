// The zod schemas for each value type in setting.ts: one for config files, and one for SDK options.

import * as z from "zod";
import { findPatternProblem } from "../../proto/domain/path-patterns.ts";
import { addressProblem } from "../../proto/domain/providers.ts";
import {
  CAPABILITIES,
  HOST_ADVICE,
  MAX_SYSTEM_PROMPT_CHARS,
  MAX_TIME_MS,
  normalizeHost,
  VARIABLE_ADVICE,
  VARIABLE_NAME,
} from "./choices.ts";
import type { ValueType } from "./setting.ts";

// Each schema validates only a file or two, so zod's JIT compilation would cost more than it saves.
z.config({ jitless: true });

const MAX_RULES = 1000;
/**
 * Matches one simple shell command with an optional trailing ` *`. It allows no leading variable assignment, and no
 * unquoted operator, expansion or glob.
 */
const PLAIN_COMMAND = /^(?!\w+=)(?:[^;&|<>$`(){}*?[\]#'"\\\n]|'[^']*'|"[^"$`\\]*")+( \*)?$/;
const COMMAND_ADVICE =
  'must be one plain command, such as "git status", or "npm run *" for any further arguments; quote other signs';

const Rule = z.string().trim().min(1).max(4096);
const Host = z.string().transform(normalizeHost).pipe(z.string(HOST_ADVICE));
const Variable = z.string().regex(VARIABLE_NAME, VARIABLE_ADVICE);

export const Paths = z
  .array(
    Rule.refine((pattern) => !findPatternProblem(pattern), {
      error: ({ input }): string | undefined => findPatternProblem(String(input)),
    }),
  )
  .max(MAX_RULES);
export const Hosts = z.array(Host).max(MAX_RULES);
export const CommandRules = z.array(Rule.regex(PLAIN_COMMAND, COMMAND_ADVICE)).max(MAX_RULES);
export const Address = z.string().refine((address) => !addressProblem(address), {
  error: ({ input }): string | undefined => addressProblem(String(input)),
});
export const NonBlankText = z.string().regex(/\S/, "must not be empty");

/** Returns a case-insensitive enum schema. */
export function choice<const Values extends readonly [string, ...string[]]>(
  values: Values,
): z.ZodType<Values[number], string> {
  return z.string().toLowerCase().pipe(z.enum(values));
}

export function fileSchemaOf(type: ValueType): z.ZodType {
  switch (type.kind) {
    case "switch":
      return z.boolean();
    case "text":
      return z.string().min(1);
    case "name":
      return z.string().toLowerCase().min(1);
    case "systemPrompt":
      return z.string().trim().max(MAX_SYSTEM_PROMPT_CHARS);
    case "address":
      return Address;
    case "choice":
      return choice(type.choices);
    case "count":
      return z.int().min(1).max(type.max);
    case "dollars":
      return z.number().positive();
    case "duration":
      return z.int().min(1).max(MAX_TIME_MS);
    case "grants":
      return z.partialRecord(z.enum(CAPABILITIES), z.boolean());
    case "checks":
      return z.array(NonBlankText);
    case "commandRules":
      return CommandRules;
    case "paths":
      return Paths;
    case "hosts":
      return Hosts;
    case "variables":
      return z.array(Variable).max(MAX_RULES);
  }
}

/** Returns the schema of an SDK option. It parses to the same value as the setting's flag would. */
export function optionSchemaOf(type: ValueType): z.ZodType {
  switch (type.kind) {
    case "text":
      return NonBlankText;
    case "name":
      return NonBlankText.toLowerCase();
    case "systemPrompt":
      return NonBlankText.max(MAX_SYSTEM_PROMPT_CHARS);
    case "choice":
      return z.enum(type.choices);
    case "grants":
      return z.array(z.enum(CAPABILITIES));
    case "checks":
      return z
        .union([NonBlankText, z.array(NonBlankText)], "must be a command, or a list of them")
        .transform((commands) => [commands].flat());
    case "paths":
      return z.array(NonBlankText);
    default:
      return fileSchemaOf(type);
  }
}
