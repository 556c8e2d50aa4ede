// What Claude is sent when the system text, the tools or the model change within a conversation.
import { expect, test } from "vitest";
import { Message } from "../../../proto/gen/qi/v1/gateway.ts";
import { assistant, refuse, startProvider, TOOLS, user } from "./model-calls.ts";

const OPUS = "claude-opus-5-5";
const WRITE = { name: "write", description: "Writes a file.", parameters: '{"type":"object"}' };
const READING = { system: "Be brief.\n\nYou may only read.", tools: TOOLS };
const WRITING = { system: "Be brief.\n\nYou may write.", tools: [...TOOLS, WRITE] };
const THOUGHTS = ["t1", "t2", "t3"].map((thought) => ({ thought, text: "ok" }));

const signaturesIn = ({ text }) => text.match(/signed:t\d/g)?.join();
const changed = (text: string, earlierOpening) => Message.create({ role: "user", text, earlierOpening });
const systemMessagesIn = ({ body }) => body.messages.filter(({ role }) => role === "system");

/** Makes three calls: one that may only read, one that may write, and one that may only read again. */
async function converse(provider, models = [OPUS, OPUS, OPUS]) {
  const history = [];
  const prompts = [user("a"), changed("b", READING), changed("c", WRITING)];
  for (const [index, opening] of [READING, WRITING, READING].entries()) {
    history.push(prompts[index]);
    const { reply, fault } = await provider.call(history, { ...opening, model: models[index] });
    expect([fault, reply.droppedThinking]).toEqual([undefined, false]);
    history.push(assistant(reply));
  }
  return provider.requests;
}

test("each change is appended as a system message, and all thinking stays", async () => {
  const requests = await converse(await startProvider("anthropic", THOUGHTS));
  expect(requests.map(signaturesIn)).toEqual([undefined, "signed:t1", "signed:t1,signed:t2"]);
  expect(new Set(requests.map(({ body }) => JSON.stringify([body.system, body.tools]))).size).toBe(1);
  const definition = expect.objectContaining({ name: "write", input_schema: { type: "object" } });
  expect(systemMessagesIn(requests[2]).map(({ content }) => content)).toEqual([
    [
      { type: "text", text: expect.stringMatching(/^.*longer hold:\s+You may only read\.\s+.*on:\s+You may write\.$/) },
      { type: "tool_addition", tool: { type: "tool_definition", definition } },
    ],
    [
      { type: "text", text: expect.stringMatching(/You may only read\.$/) },
      { type: "tool_removal", tool: { type: "tool_reference", name: "write" } },
    ],
  ]);
});

test("a model that takes no system message gets the present tools, and no thinking from under others", async () => {
  const model = "claude-sonnet-5";
  const requests = await converse(await startProvider("anthropic", THOUGHTS), [model, model, model]);
  expect(requests.map(({ body }) => body.tools.length)).toEqual([1, 2, 1]);
  expect(requests.map(signaturesIn)).toEqual([undefined, undefined, "signed:t1"]);
  expect(requests.flatMap(systemMessagesIn)).toEqual([]);
  expect(requests[1].headers["anthropic-beta"]).toBeUndefined();
});

test("a server that refuses system messages, in whatever words, is asked once", async () => {
  const [first, ...later] = THOUGHTS;
  const provider = await startProvider("anthropic", [first, refuse(400, { message: "no" }), ...later]);
  const requests = await converse(provider);
  expect(requests.map((request) => systemMessagesIn(request).length)).toEqual([0, 1, 0, 0]);
  expect(requests[2].body.tools).toHaveLength(2);
});

test("a refusal with another cause does not turn system messages off", async () => {
  const refusal = refuse(400, { message: "not today" });
  const provider = await startProvider("anthropic", [refusal, refusal]);
  const history = [user("a"), assistant({ text: "ok" }), changed("b", READING)];
  expect((await provider.call(history, { ...WRITING, model: OPUS })).fault.message).toContain("not today");
  await provider.call(history, { ...WRITING, model: OPUS });
  expect(systemMessagesIn(provider.requests[2])).toHaveLength(1);
});

test("one Claude gets another's thinking, and another maker's model does not", async () => {
  const provider = await startProvider("anthropic", THOUGHTS);
  const { reply } = await provider.call([user("a")], { model: OPUS });
  for (const model of ["claude-sonnet-5-5", "claude-haiku-4-5", "glm-5"])
    await provider.call([user("a"), assistant(reply), user("b")], { model });
  expect(provider.requests.slice(1).map(signaturesIn)).toEqual(["signed:t1", "signed:t1", undefined]);
});

test("after another model's turn, the system messages and the thinking are back as they were", async () => {
  const provider = await startProvider("anthropic", THOUGHTS);
  const history = [];
  const turns = [
    [user("a"), READING, OPUS],
    [changed("b", READING), WRITING, OPUS],
    [user("c"), WRITING, "claude-haiku-4-5"],
    [user("d"), WRITING, OPUS],
  ];
  for (const [prompt, opening, model] of turns) {
    history.push(prompt);
    history.push(assistant((await provider.call(history, { ...opening, model })).reply));
  }
  const [, second, , last] = provider.requests;
  expect([provider.requests.length, signaturesIn(last)]).toEqual([4, "signed:t1,signed:t2"]);
  expect(systemMessagesIn(last)).toEqual(systemMessagesIn(second));
});
