import { expect, test } from "vitest";
import { scripted } from "../support/qi.ts";

const user = { role: "user", content: "hi" };
const calling = (args: string) => ({
  role: "assistant",
  tool_calls: [{ id: "c", function: { name: "read", arguments: args } }],
});
const answer = { role: "tool", tool_call_id: "c", content: "ok" };

test.each([
  [200, "a sound history", [user, calling("{}"), answer]],
  [400, "a call with no result", [user, calling("{}"), user]],
  [400, "a result with no call", [user, answer]],
  [400, "invalid past arguments", [user, calling('{"a"'), answer]],
  [400, "ill-formed Unicode", [{ role: "user", content: "\ud83d" }]],
])("the scripted model answers %i to %s", async (status, _, messages) => {
  const { url } = await scripted(["ok"]);
  expect((await fetch(`${url}/chat/completions`, { method: "POST", body: JSON.stringify({ messages }) })).status).toBe(
    status,
  );
});
