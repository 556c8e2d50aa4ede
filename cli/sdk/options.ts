// A script's options, which may come from plain JavaScript and so are checked.

import * as z from "zod";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { getKey } from "../settings/dotted-keys.ts";
import { serializeSchema } from "../settings/extensions/json.ts";
import { validate } from "../settings/file.ts";
import type { RunFlags } from "../settings/flags.ts";
import { SETTINGS } from "../settings/table.ts";
import { NonBlankText, optionSchemaOf } from "../settings/value-schemas.ts";
import type * as Api from "./api.d.ts";

const SDK_SETTINGS = SETTINGS.flatMap(({ name, sdkOption, type }) =>
  sdkOption ? { name, sdkOption, schema: optionSchemaOf(type) } : [],
);

const Callback = z.unknown().refine((value) => typeof value === "function", "must be a function");
const COMMON = {
  ...Object.fromEntries(SDK_SETTINGS.map(({ sdkOption, schema }) => [sdkOption, schema])),
  signal: z.unknown().refine((value) => value instanceof AbortSignal, "must be an AbortSignal"),
  onApproval: Callback,
  onQuestion: Callback,
};
const PLACE = { workspace: NonBlankText, env: z.looseObject({}) };
const PROMPT = { name: NonBlankText, attach: z.array(NonBlankText), output: z.unknown() };

/** The options of each function of the SDK. "alone" is the `run` that makes a Session of its own. */
const SHAPES = {
  session: { ...COMMON, ...PLACE, id: NonBlankText, name: NonBlankText },
  alone: { ...COMMON, ...PLACE, ...PROMPT },
  run: { ...COMMON, ...PROMPT },
  resume: { ...COMMON, answer: NonBlankText, accept: z.boolean() },
};

export function checkOptions(kind: keyof typeof SHAPES, options: unknown): void {
  validate(z.strictObject(SHAPES[kind]).partial(), options, "options");
}

/** The options must have passed `checkOptions`. */
export function toRunFlags(options: Api.Settings): RunFlags {
  const flags: Record<string, unknown> = {};
  for (const { name, sdkOption, schema } of SDK_SETTINGS) {
    const value = getKey(options, sdkOption);
    if (value !== undefined) flags[name] = schema.parse(value);
  }
  return flags;
}

export function toOutputSchema(output: Api.RunOptions["output"]): string | undefined {
  if (output === undefined) return undefined;
  const standard = output?.["~standard"];
  if (!standard) return serializeSchema(output, "options: output");
  if (!standard.jsonSchema)
    throw new Refusal(
      "options: output cannot give its JSON Schema. Use zod 4.2 or later, and not zod/mini, or give the JSON Schema.",
    );
  try {
    return JSON.stringify(standard.jsonSchema.input({ target: "draft-2020-12" }));
  } catch (error) {
    throw new Refusal(`options: output must be of what JSON can hold. ${messageOf(error)}.`);
  }
}
