// Validates the SDK's options at run time, since the caller may be plain JavaScript, and converts them to flags.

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
const COMMON_OPTIONS = {
  ...Object.fromEntries(SDK_SETTINGS.map(({ sdkOption, schema }) => [sdkOption, schema])),
  signal: z.unknown().refine((value) => value instanceof AbortSignal, "must be an AbortSignal"),
  onApproval: Callback,
  onQuestion: Callback,
};
const LOCATION_OPTIONS = { workspace: NonBlankText, env: z.looseObject({}) };
const PROMPT_OPTIONS = { name: NonBlankText, attach: z.array(NonBlankText), output: z.unknown() };

/** The options of each SDK function. `standaloneRun` is the top-level `run`, and `run` is a Session's method. */
const SHAPES = {
  session: { ...COMMON_OPTIONS, ...LOCATION_OPTIONS, id: NonBlankText, name: NonBlankText },
  standaloneRun: { ...COMMON_OPTIONS, ...LOCATION_OPTIONS, ...PROMPT_OPTIONS },
  run: { ...COMMON_OPTIONS, ...PROMPT_OPTIONS },
  resume: { ...COMMON_OPTIONS, answer: NonBlankText, accept: z.boolean() },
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
  // "~standard" is the Standard Schema interface, which zod implements. Anything else is taken as a JSON Schema.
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
