// A model call costs money each time that it is sent.
import { ClientError, Status } from "nice-grpc";
import { expect, test } from "vitest";
import { Transcript } from "../../../kernel/context/transcript.ts";
import { Conversation } from "../../../kernel/step/conversation.ts";
import { Generate } from "../../../proto/gen/qi/v1/gateway.ts";

/** Asks a gateway whose first so many answers are this error. */
async function askThrough(status: Status, failures: number) {
  let calls = 0;
  async function* converse(requests) {
    for await (const { generate } of requests) {
      if (!generate) continue;
      calls += 1;
      if (calls <= failures) throw new ClientError("/Converse", status, "broken");
      yield { update: { $case: "reply", value: { text: "Done." } } };
    }
  }
  const conversation = new Conversation({ gateway: { converse } }, { checkpoint: {}, transcript: new Transcript() });
  const answer = await conversation
    .ask(Generate.create(), () => {}, new AbortController().signal)
    .catch((error) => error);
  conversation.close();
  return { calls, answer };
}

test("a call that keeps ending in gRPC's INTERNAL is sent three times, and then fails", async () => {
  expect(await askThrough(Status.INTERNAL, Infinity)).toMatchObject({ calls: 3, answer: { code: Status.INTERNAL } });
});

test("a call waits for a gateway that is away", async () => {
  expect(await askThrough(Status.UNAVAILABLE, 4)).toEqual({ calls: 5, answer: { text: "Done." } });
});
