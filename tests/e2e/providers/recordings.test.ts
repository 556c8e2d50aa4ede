// Real providers' streams, replayed through a plain provider entry. They are other projects' data,
// so they are not kept here: QI_RECORDINGS names their directory.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../support/home.ts";
import { sharedHome } from "../../support/qi.ts";
import { random } from "../../support/random.ts";
import { runWith, startWire, trickle } from "../../support/wires.ts";

const directory = process.env.QI_RECORDINGS ?? join(ROOT, "../shared/streams");
const present = existsSync(join(directory, "expected.json"));
const recordings = present ? Object.entries(JSON.parse(readFileSync(join(directory, "expected.json"), "utf8"))) : [];
const home = sharedHome();

test("the recordings are here", ({ skip }) => {
  skip(!present, "needs recordings of providers' streams in QI_RECORDINGS");
  expect(recordings.length).toBeGreaterThanOrEqual(34);
});

function framed(file: string, wire: string) {
  const lines = readFileSync(join(directory, file), "utf8").split("\n").filter(Boolean);
  const named = wire === "anthropic" || wire === "responses";
  const broken = file.includes("groq-error");
  const events = lines.map((line, index) => {
    const name = named ? JSON.parse(line).type : broken && index === lines.length - 1 && "error";
    return `${name ? `event: ${name}\n` : ""}data: ${line}\n\n`;
  });
  return events.join("") + (wire === "chat" && !broken ? "data: [DONE]\n\n" : "");
}

test.each(recordings)("%s, whole and in pieces", async (file, expected) => {
  const wire = file.split("/")[0].replace("openai-", "");
  const pick = random(file.length);
  const turns = [() => 2 ** 30, () => 1 + pick(pick(2) ? 8 : 200)].map(
    (size) => (response) => trickle(response, framed(file, wire), size),
  );
  // A reply with calls is followed by another request, so one Run takes both.
  const runs = expected.toolCalls.length > 0 ? [turns] : turns.map((turn) => [turn]);
  for (const own of runs) {
    const server = await startWire(wire, own);
    const { result, of } = await runWith(home, home.workspace().path, `model = "m"\n${server.entry}`);
    if (expected.error) {
      expect([result.status, result.message, of("action.proposed")]).toEqual([
        "failed",
        expect.stringContaining(expected.error.message),
        [],
      ]);
      continue;
    }
    const usage = {
      input: expected.inputTokens,
      output: expected.outputTokens,
      cached: expected.cachedInputTokens ?? 0,
    };
    const steps = of("step.completed")
      .slice(0, own.length)
      .map((step) => [step.text, step.reasoning?.text ?? "", step.usage]);
    expect([result.status, steps]).toEqual(["completed", own.map(() => [expected.text, expected.reasoning, usage])]);
    const calls = of("action.proposed").map((call) => ({
      id: call.callId,
      name: call.tool,
      arguments: JSON.parse(call.arguments || "{}"),
    }));
    expect(calls).toEqual(
      own.flatMap(() => expected.toolCalls.map((call) => ({ ...call, id: call.id ?? expect.any(String) }))),
    );
  }
});
