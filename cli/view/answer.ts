// Extracts a Run's final answer, for stdout or for a program.

import { jsonIn } from "../../proto/domain/structured-answer.ts";
import type { RunEnding } from "../client/run-summary.ts";
import { escapeControls, plain } from "./text.ts";

/** With an output schema the answer is JSON, and is empty unless the Run completed. */
export function extractAnswer({ started, ended: { plan, text, status } }: RunEnding): string {
  if (!started?.outputSchema) return plain(plan?.text ?? text).trim();
  return status === "completed" ? escapeControls(jsonIn(text)) : "";
}

/** Returns undefined unless the Run had an output schema and completed. */
export function parseStructuredOutput(ending: RunEnding): unknown {
  const text = ending.started?.outputSchema && extractAnswer(ending);
  return text ? JSON.parse(text) : undefined;
}
