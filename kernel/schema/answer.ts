// Holds a Run's answer to its output schema.
import { runInNewContext } from "node:vm";
import type { ErrorObject, ValidateFunction } from "ajv";
import type { Reply } from "../../proto/gen/qi/v1/types.ts";
import { jsonIn } from "../../proto/runtime/answer.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import type { RunState } from "../core/state.ts";

const MAX_SCHEMA_CHARS = 256 * 1024;
const MAX_NAMED_ERRORS = 10;
const MAX_ERROR_CHARS = 400;
/** A schema's pattern can take for ever, and every other Session would wait. */
const MAX_WORK_MS = 5000;

/** Refuses one that is no schema. */
export async function schemaNote(schema: string): Promise<string> {
  if (schema.length > MAX_SCHEMA_CHARS) throw new Refusal(`The output schema is over ${MAX_SCHEMA_CHARS} characters.`);
  await compile(schema).catch((error: unknown) => {
    const advice = (error as { missingSchema?: string }).missingSchema
      ? ". No other file is read: put it in $defs."
      : "";
    throw new Refusal(`The output schema is not a valid JSON Schema: ${messageOf(error)}${advice}`);
  });
  return `A program reads your last reply. It must be one JSON value and nothing else, fitting this JSON Schema:\n${schema}`;
}

/** Empty if the reply fits, or is no answer. */
export async function mismatchOf(run: RunState | undefined, { text, calls, finish }: Reply): Promise<string> {
  if (!run?.settings.outputSchema || calls.length > 0 || finish === "length" || run.steps >= run.lastStep) return "";
  const validate = await compile(run.settings.outputSchema);
  try {
    const value: unknown = JSON.parse(jsonIn(run.cuts > 0 ? run.text + text : text));
    if (bounded(() => validate(value))) return "";
    return (validate.errors ?? []).slice(0, MAX_NAMED_ERRORS).map(describe).join("\n");
  } catch (error) {
    const lead = error instanceof SyntaxError ? "It is not JSON" : "It could not be checked";
    return `${lead}: ${messageOf(error)}`.toWellFormed();
  }
}

async function compile(text: string): Promise<ValidateFunction> {
  const { compileSchema } = await import("./ajv.ts");
  return bounded(() => compileSchema(text));
}

function bounded<T>(work: () => T): T {
  return runInNewContext("work()", { work }, { timeout: MAX_WORK_MS });
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const which = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  const line = `${instancePath || "The value"} ${message}${which === undefined ? "" : `: ${JSON.stringify(which)}`}`;
  return line.slice(0, MAX_ERROR_CHARS).toWellFormed();
}
