// Real providers' streams. They are other projects' data, so they are not kept here: QI_RECORDINGS names their
// directory.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";

const directory = process.env.QI_RECORDINGS ?? join(import.meta.dirname, "../../../../shared/streams");
const index = join(directory, "expected.json");
const expectedByFile = existsSync(index) ? JSON.parse(readFileSync(index, "utf8")) : {};

export const RECORDINGS = Object.entries(expectedByFile).map(([file, expected]) => {
  const wire = file.split("/")[0].replace("openai-", "");
  const usage = { input: expected.inputTokens, output: expected.outputTokens, cached: expected.cachedInputTokens ?? 0 };
  const calls = expected.toolCalls.map((call) => ({ ...call, id: call.id ?? expect.any(String) }));
  return { file, wire, text: frameEvents(file, wire), expected, usage, calls };
});

/** A recording has each event's data on a line. This puts back the framing that the provider sent. */
function frameEvents(file: string, wire: string) {
  const lines = readFileSync(join(directory, file), "utf8").split("\n").filter(Boolean);
  const namesEvents = wire === "anthropic" || wire === "responses";
  const endsInError = file.includes("groq-error");
  const events = lines.map((line, index) => {
    const name = namesEvents ? JSON.parse(line).type : endsInError && index === lines.length - 1 && "error";
    return `${name ? `event: ${name}\n` : ""}data: ${line}\n\n`;
  });
  return events.join("") + (wire === "chat" && !endsInError ? "data: [DONE]\n\n" : "");
}
