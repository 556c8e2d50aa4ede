// Tries a model with four small requests, which have the shapes that providers most often refuse: a tool call, its
// result, a user message (a note) after a result, and an image in a result. Nothing of the user's project is sent.
import { randomUUID } from "node:crypto";
import {
  type ConverseRequest,
  type ConverseResponse,
  Generate,
  Message,
  Opening,
} from "../../proto/gen/qi/v1/gateway.ts";
import type { Reply } from "../../proto/gen/qi/v1/types.ts";
import { ExchangeStream } from "../../proto/rpc/streams.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { ApiKeySupplier } from "./keys.ts";
import { describeProblem } from "./problem-words/index.ts";

export interface TrialResult {
  name: string;
  ok: boolean;
  detail: string;
}

interface Trial {
  name: string;
  messages: Message[];
  /** Says what a right reply would have had, if this one does not. */
  findLack(reply: Reply): string | undefined;
}

const HANDLE_SUFFIX = "trial";
const MAX_QUOTED_CHARS = 120;
const OPENING: Opening = Opening.create({
  system: "This is a test of a connection. Do as you are asked, in as few words as you can.",
  tools: [
    {
      name: "look",
      description: "Looks at a thing.",
      parameters: '{"type":"object","properties":{"thing":{"type":"string"}},"required":["thing"]}',
    },
  ],
});
const PROMPT: Message = Message.create({
  role: "user",
  text: "Look at the card with your tool, and say what is on it.",
});
const NUMBER = "4721";
const RED_SQUARE =
  "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAMAAACdt4HsAAAAA1BMVEX/AAAZ4gk3AAAACXBIWXMAAAPoAAAD6AG1e1JrAAAAG0lEQVRYw+3BgQAAAADDoPlT3+AEVQEAAAB8AxBAAAEZszF2AAAAAElFTkSuQmCC";

/** After the first request has failed, no other is made. */
export async function tryProvider(
  qi: Connection,
  settings: Settings,
  environment: Environment,
  takesImages: boolean,
): Promise<TrialResult[]> {
  const released = new AbortController();
  const handle = randomUUID();
  try {
    const keys = new ApiKeySupplier(qi, environment, { handle, seal: false }, released.signal);
    const { model } = await keys.add(settings, HANDLE_SUFFIX);
    const generate = Generate.create({ ...model, handle: `${handle}/${HANDLE_SUFFIX}` });
    const findLack = ({ calls }: Reply): string | undefined => (calls.length > 0 ? undefined : "a tool call");
    const first = await runTrial(qi, generate, { name: "tool call", messages: [PROMPT], findLack });
    const results = [first.result];
    if (!first.reply || !first.result.ok) return results;
    for (const trial of listLaterTrials(first.reply, takesImages)) {
      results.push((await runTrial(qi, generate, trial)).result);
    }
    return results;
  } finally {
    released.abort();
  }
}

/** Each of these answers the model's own call in another way. */
function listLaterTrials({ text, reasoning, calls }: Reply, takesImages: boolean): Trial[] {
  const replayed = calls.map((call) => ({ ...call, arguments: '{"thing":"card"}' }));
  const answerWith = (result: Partial<Message>): Message[] => [
    PROMPT,
    Message.create({ role: "assistant", text, reasoning, calls: replayed }),
    ...calls.map(({ id }) => Message.create({ ...result, role: "tool", callId: id })),
  ];
  const expectWord = (word: string): Trial["findLack"] => {
    return (reply): string | undefined =>
      reply.text.toLowerCase().match(/\w+/g)?.includes(word) ? undefined : `"${word}"`;
  };
  const number = answerWith({ text: `The card has the number ${NUMBER} on it.` });
  const note = Message.create({ role: "user", text: "End your answer with the word maple." });
  const images = Message.create({ images: [{ mediaType: "image/png", base64: RED_SQUARE }] }).images;
  const picture = answerWith({ text: "This is the card. It has one colour on it: name that in English.", images });
  return [
    { name: "result", messages: number, findLack: expectWord(NUMBER) },
    { name: "note", messages: [...number, note], findLack: expectWord("maple") },
    ...(takesImages ? [{ name: "image", messages: picture, findLack: expectWord("red") }] : []),
  ];
}

async function runTrial(
  qi: Connection,
  generate: Generate,
  { name, messages, findLack }: Trial,
): Promise<{ result: TrialResult; reply?: Reply }> {
  const startMs = Date.now();
  const stream = new ExchangeStream<ConverseRequest, ConverseResponse>(qi.gateway.converse);
  const isPreview = ({ update }: ConverseResponse): boolean => update?.$case === "preview";
  const { update } = await stream
    .exchange({ opening: OPENING, messages, generate }, new AbortController().signal, isPreview)
    .finally(() => stream.close());
  if (update?.$case === "fault") return { result: { name, ok: false, detail: describeProblem(update.value) } };
  if (update?.$case !== "reply") throw new TypeError("The gateway gave no answer.");
  const reply = update.value;
  const lack = findLack(reply);
  const quoted = JSON.stringify(reply.text.slice(0, MAX_QUOTED_CHARS));
  const facts = describeReply(reply, Date.now() - startMs);
  const detail = lack ? `the request was taken, but the reply ${quoted} lacks ${lack}; ${facts}` : facts;
  return { result: { name, ok: !lack, detail }, reply };
}

function describeReply({ usage, reasoning, costUsd }: Reply, tookMs: number): string {
  const facts = [`${(tookMs / 1000).toFixed(1)} s`, `${usage?.input ?? 0} tokens in, ${usage?.output ?? 0} out`];
  if (reasoning?.text) facts.push("with thinking");
  if (costUsd !== undefined) facts.push(`$${costUsd.toFixed(4)}`);
  return facts.join(", ");
}
