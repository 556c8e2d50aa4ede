// Checks a Run's answer against its output schema.
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { jsonIn } from "../../proto/domain/structured-answer.ts";
import type { Reply } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { RunState } from "../core/state.ts";

const MAX_SCHEMA_CHARS = 256 * 1024;

/** The model is told this when a Run with no schema follows one that had a schema. */
export const NOTE_ON_NO_SCHEMA = "A person reads your replies now, so the JSON Schema above no longer applies.";

export interface SchemaRequest {
  schema: string;
  answer?: string;
}

/** Returns what the model is told of the schema. It throws a Refusal if the text is not a valid schema. */
export async function noteOnSchema(schema: string): Promise<string> {
  if (schema.length > MAX_SCHEMA_CHARS) throw new Refusal(`The output schema is over ${MAX_SCHEMA_CHARS} characters.`);
  const fault = await askThread({ schema });
  if (fault) throw new Refusal(`The output schema is not a valid JSON Schema: ${fault}`);
  return `A program reads your last reply. It must be one JSON value and nothing else, fitting this JSON Schema:\n${schema}`;
}

/** Says why an answer does not fit. It returns an empty text if the reply fits or is not an answer. */
export async function findMismatch(run: RunState | undefined, { text, calls, finish }: Reply): Promise<string> {
  if (!run?.settings.outputSchema || calls.length > 0 || finish === "length" || run.steps >= run.lastStep) return "";
  return askThread({ schema: run.settings.outputSchema, answer: jsonIn(run.cutReplies > 0 ? run.text + text : text) });
}

/** A regular expression in a schema can backtrack for a long time, which must not block the other Sessions. */
async function askThread(request: SchemaRequest): Promise<string> {
  // The build makes this file from kernel/schema-main.ts.
  const thread = new Worker(new URL("./schema.cjs", import.meta.url), { workerData: request });
  const [fault] = await once(thread, "message");
  return fault;
}
