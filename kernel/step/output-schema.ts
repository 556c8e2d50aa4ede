// Checks a Run's answer against its output schema.
import { runInNewContext } from "node:vm";
import type { ErrorObject, ValidateFunction } from "ajv";
import { jsonIn } from "../../proto/domain/structured-answer.ts";
import type { Reply } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import type { RunState } from "../core/state.ts";

const MAX_SCHEMA_CHARS = 256 * 1024;
const MAX_NAMED_ERRORS = 10;
const MAX_ERROR_CHARS = 400;
/** A regular expression in a schema can backtrack without end, which would block every other Session. */
const MAX_WORK_MS = 5000;

/** Returns what the model is told of the schema. It throws a Refusal if the text is not a valid schema. */
export async function noteOnSchema(schema: string): Promise<string> {
  if (schema.length > MAX_SCHEMA_CHARS) throw new Refusal(`The output schema is over ${MAX_SCHEMA_CHARS} characters.`);
  await compile(schema).catch((error: unknown) => {
    const advice = (error as { missingSchema?: string }).missingSchema
      ? ". No other file is read: put it in $defs."
      : "";
    throw new Refusal(`The output schema is not a valid JSON Schema: ${messageOf(error)}${advice}`);
  });
  return `A program reads your last reply. It must be one JSON value and nothing else, fitting this JSON Schema:\n${schema}`;
}

/** Says why an answer does not fit. It returns an empty text if the reply fits or is not an answer. */
export async function findMismatch(run: RunState | undefined, { text, calls, finish }: Reply): Promise<string> {
  if (!run?.settings.outputSchema || calls.length > 0 || finish === "length" || run.steps >= run.lastStep) return "";
  const validate = await compile(run.settings.outputSchema);
  try {
    const value: unknown = JSON.parse(jsonIn(run.cutReplies > 0 ? run.text + text : text));
    if (limitTime(() => validate(value))) return "";
    return (validate.errors ?? []).slice(0, MAX_NAMED_ERRORS).map(describe).join("\n");
  } catch (error) {
    const opening = error instanceof SyntaxError ? "It is not JSON" : "It could not be checked";
    return `${opening}: ${messageOf(error)}`.toWellFormed();
  }
}

async function compile(text: string): Promise<ValidateFunction> {
  const { compileSchema } = await import("./ajv.ts");
  return limitTime(() => compileSchema(text));
}

function limitTime<T>(work: () => T): T {
  return runInNewContext("work()", { work }, { timeout: MAX_WORK_MS });
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const which = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  const line = `${instancePath || "The value"} ${message}${which === undefined ? "" : `: ${JSON.stringify(which)}`}`;
  return line.slice(0, MAX_ERROR_CHARS).toWellFormed();
}
