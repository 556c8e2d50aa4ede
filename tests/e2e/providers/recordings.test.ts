// One recording of each wire, through a whole Run. tests/unit/gateway/recordings.test.ts reads them all.
import { expect, test } from "vitest";
import { sharedHome } from "../../support/qi.ts";
import { runWith, startWire, trickle, WIRES } from "../../support/wires.ts";
import { RECORDINGS } from "../../unit/gateway/recordings.ts";

const home = sharedHome();

async function replay({ wire, text }) {
  const server = await startWire(wire, [(response) => trickle(response, text, () => 200)]);
  return runWith(home, home.workspace().path, `model = "m"\n${server.entry}`);
}

test.for(Object.keys(WIRES))("a real reply with calls on the %s wire reaches the log", async (wire, { skip }) => {
  skip(RECORDINGS.length === 0, "needs recordings of providers' streams in QI_RECORDINGS");
  const recording = RECORDINGS.find((each) => each.wire === wire && !each.expected.error && each.calls.length > 0);
  const { result, of } = await replay(recording);
  const [step] = of("step.completed");
  const { expected, usage, calls } = recording;
  expect(result.status).toBe("completed");
  expect([step.text, step.reasoning?.text ?? "", step.usage]).toEqual([expected.text, expected.reasoning, usage]);
  const proposed = of("action.proposed").map((call) => ({
    id: call.callId,
    name: call.tool,
    arguments: JSON.parse(call.arguments || "{}"),
  }));
  expect(proposed).toEqual(calls);
});

test("a real error inside a stream fails the Run, and nothing is proposed", async ({ skip }) => {
  skip(RECORDINGS.length === 0, "needs recordings of providers' streams in QI_RECORDINGS");
  const recording = RECORDINGS.find(({ expected }) => expected.error);
  const { result, of } = await replay(recording);
  expect([result.status, result.message, of("action.proposed")]).toEqual([
    "failed",
    expect.stringContaining(recording.expected.error.message),
    [],
  ]);
});
