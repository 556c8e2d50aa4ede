import { expect, test } from "vitest";
import { random } from "../../support/random.ts";
import { assistant, readStream, result, startProvider, user } from "./model-calls.ts";
import { RECORDINGS } from "./recordings.ts";

test("the recordings are here", ({ skip }) => {
  skip(RECORDINGS.length === 0, "needs recordings of providers' streams in QI_RECORDINGS");
  expect(RECORDINGS.length).toBeGreaterThanOrEqual(34);
});

test.each(RECORDINGS)("$file, whole and in pieces", async ({ file, wire, text, expected, usage, calls }) => {
  const pick = random(file.length);
  for (const nextSize of [undefined, () => 1 + pick(pick(2) ? 8 : 200)]) {
    const { reply, fault } = await readStream(wire, text, nextSize);
    if (expected.error) {
      expect([reply, fault.kind, fault.message]).toEqual([
        undefined,
        "fatal",
        expect.stringContaining(expected.error.message),
      ]);
      continue;
    }
    expect([fault, reply.finish]).toEqual([undefined, "stop"]);
    expect([reply.text, reply.reasoning?.text ?? "", reply.usage]).toEqual([expected.text, expected.reasoning, usage]);
    // The kernel, too, takes empty arguments as an empty object.
    const replayed = reply.calls.map((call) => ({ ...call, arguments: call.arguments || "{}" }));
    expect(replayed.map(({ id, tool, arguments: args }) => ({ id, name: tool, arguments: JSON.parse(args) }))).toEqual(
      calls,
    );

    const provider = await startProvider(wire, []);
    const results = replayed.map((call) => result(call, "ok"));
    const next = await provider.call([user("go"), assistant({ ...reply, calls: replayed }), ...results, user("more")]);
    expect(next.fault, "the provider takes the reply back").toBeUndefined();
  }
});
