// A scripted model for each of the four wires. It refuses what that wire's providers refuse.
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect } from "vitest";
import type { Home } from "./home.ts";
import { delta } from "./model.ts";
import { createRules, parseStrictly, signature } from "./provider-rules.ts";
import { startServer } from "./servers.ts";

export interface WireReply {
  text?: string;
  /** The model's thinking. It is sent with a signature, which has to come back. */
  thought?: string;
  calls?: { name: string; args: object; id?: string }[];
  cut?: boolean;
  /** The model that was asked. Some makers' replies have a shape of their own. */
  model?: string;
}

/** Every scripted reply reports this usage. The cached tokens are part of the input. */
export const USAGE = { input: 100, output: 10, cached: 40 };
let items = 0;
const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

/** DeepSeek sends its thinking as plain text. Any other model here thinks as it would at OpenRouter. */
function thinkInChat(thought: string, model: string) {
  if (model.startsWith("deepseek")) return [delta({ reasoning_content: thought })];
  return [
    delta({ reasoning: thought, reasoning_details: [{ index: 0, text: thought }] }),
    delta({ reasoning_details: [{ index: 0, signature: signature(thought) }] }),
  ];
}

/**
 * For each wire, `events` streams a reply and `failure` an error. `asked` lists the ids of a request's past calls, and
 * `answered` its results as [id, text].
 */
export const WIRES = {
  chat: {
    base: "/v1",
    path: "/v1/chat/completions",
    keyHeader: "authorization",
    events: ({ text = "", thought, calls = [], cut, model = "" }: WireReply) => [
      ...(thought ? thinkInChat(thought, model) : []),
      ...halves(text).map((content) => delta({ content })),
      ...calls.map(({ name, args, id }, index) =>
        delta({ tool_calls: [{ index, id, function: { name, arguments: JSON.stringify(args) } }] }),
      ),
      {
        ...delta({}, cut ? "length" : "stop"),
        usage: { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 40 } },
      },
    ],
    failure: (error: object) => ({ error }),
    asked: ({ messages }) => messages.flatMap(({ tool_calls: calls = [] }) => calls.map(({ id }) => id)),
    answered: ({ messages }) =>
      messages.filter(({ role }) => role === "tool").map((each) => [each.tool_call_id, each.content]),
  },
  responses: {
    base: "/v1",
    path: "/v1/responses",
    keyHeader: "authorization",
    events({ text, thought, calls = [], cut }: WireReply) {
      const output: object[] = [];
      if (thought) {
        const summary = [{ type: "summary_text", text: thought }];
        output.push({ type: "reasoning", id: `rs_${++items}`, summary, encrypted_content: signature(thought) });
      }
      if (text) {
        const content = [{ type: "output_text", text, annotations: [] }];
        const phase = calls.length > 0 ? "commentary" : "final_answer";
        output.push({ type: "message", id: `msg_${++items}`, status: "completed", role: "assistant", content, phase });
      }
      for (const { name, args, id } of calls) {
        const item = { type: "function_call", id: `fc_${++items}`, status: "completed" };
        output.push({ ...item, call_id: id, name, arguments: JSON.stringify(args) });
      }
      const usage = { input_tokens: 100, output_tokens: 10, input_tokens_details: { cached_tokens: 40 } };
      return [
        ...halves(text ?? "").map((piece) => ({ type: "response.output_text.delta", delta: piece })),
        ...output.map((item, output_index) => ({ type: "response.output_item.done", output_index, item })),
        {
          type: `response.${cut ? "incomplete" : "completed"}`,
          response: { usage, incomplete_details: cut ? { reason: "max_output_tokens" } : null },
        },
      ];
    },
    failure: (error: object) => ({ type: "response.failed", response: { error } }),
    asked: ({ input }) => input.filter(({ type }) => type === "function_call").map(({ call_id }) => call_id),
    answered: ({ input }) =>
      input.filter(({ type }) => type === "function_call_output").map((each) => [each.call_id, each.output]),
  },
  anthropic: {
    base: "",
    path: "/v1/messages",
    keyHeader: "x-api-key",
    events({ text, thought, calls = [], cut }: WireReply) {
      const blocks = [
        ...(thought
          ? [[{ type: "thinking", thinking: "" }, { thinking: thought }, { signature: signature(thought) }]]
          : []),
        ...(text ? [[{ type: "text", text: "" }, ...halves(text).map((piece) => ({ text: piece }))]] : []),
        ...calls.map(({ name, args, id }) => [
          { type: "tool_use", id, name, input: {} },
          ...halves(JSON.stringify(args)).map((partial_json) => ({ partial_json })),
        ]),
      ];
      return [
        {
          type: "message_start",
          message: {
            usage: { input_tokens: 50, cache_read_input_tokens: 40, cache_creation_input_tokens: 10, output_tokens: 1 },
          },
        },
        { type: "ping" },
        ...blocks.flatMap(([content_block, ...deltas], index) => [
          { type: "content_block_start", index, content_block },
          ...deltas.map((each) => ({ type: "content_block_delta", index, delta: each })),
        ]),
        {
          type: "message_delta",
          delta: { stop_reason: cut ? "max_tokens" : "end_turn" },
          usage: { input_tokens: null, output_tokens: 10 },
        },
        { type: "message_stop" },
      ];
    },
    failure: (error: object) => ({ type: "error", error }),
    asked: ({ messages }) =>
      messages.flatMap(({ content }) => content).flatMap(({ type, id }) => (type === "tool_use" ? id : [])),
    answered: ({ messages }) =>
      messages
        .flatMap(({ content }) => content)
        .filter(({ type }) => type === "tool_result")
        .map((each) => [each.tool_use_id, each.content]),
  },
  gemini: {
    base: "",
    path: "/v1beta/models/m:streamGenerateContent?alt=sse",
    keyHeader: "x-goog-api-key",
    events({ text = "", thought, calls = [], cut, model = "" }: WireReply) {
      const thoughtSignature = signature(thought ?? "");
      const parts = [
        ...(thought ? [{ text: thought, thought: true }] : []),
        ...halves(text).map((piece) => ({ text: piece })),
        ...calls.map(({ name, args, id }, index) => ({
          functionCall: { name, args, id: model.startsWith("gemini-3") ? id : undefined },
          ...(index === 0 && { thoughtSignature }),
        })),
        ...(thought && calls.length === 0 ? [{ text: "", thoughtSignature }] : []),
      ];
      const usageMetadata = {
        promptTokenCount: 100,
        cachedContentTokenCount: 40,
        candidatesTokenCount: 7,
        thoughtsTokenCount: 3,
      };
      return [
        ...parts.map((part) => ({ candidates: [{ content: { parts: [part] } }] })),
        { candidates: [{ finishReason: cut ? "MAX_TOKENS" : "STOP" }], usageMetadata },
      ];
    },
    failure: (error: object) => ({ error }),
    asked: ({ contents }) =>
      contents.flatMap(({ parts }) => parts).flatMap(({ functionCall }) => functionCall?.name ?? []),
    answered: ({ contents }) =>
      contents
        .flatMap(({ parts }) => parts)
        .flatMap(({ functionResponse: each }) =>
          each ? [[each.name, each.response.output ?? each.response.error]] : [],
        ),
  },
};

export type WireName = keyof typeof WIRES;
/** A turn is what to say, the events to send, or a function that writes the response itself. */
export type WireTurn = WireReply | (object | string)[] | ((response) => unknown);

export function frames(events: (object | string)[]) {
  return events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");
}

/** Writes a stream in pieces of the sizes that `size` gives, each a packet of its own. */
export async function trickle(response, text: string, size: () => number) {
  const bytes = Buffer.from(text);
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end += size();
    await nextTurn(response.write(bytes.subarray(start, end)));
  }
  response.end();
}

export async function startWire(name: WireName, turns: WireTurn[], server?, models: object = { data: [] }) {
  const wire = WIRES[name];
  const requests: { url: string; headers; body; text: string }[] = [];
  const checkRequest = createRules(name);
  let ids = 0;
  const started = await startServer(async (incoming, response) => {
    if (incoming.method === "GET") return response.end(JSON.stringify(models));
    const text = Buffer.concat(await incoming.toArray()).toString();
    const body = parseStrictly(text);
    const turn = turns[requests.length] ?? { text: "done" };
    requests.push({ url: incoming.url ?? "", headers: incoming.headers, body, text });
    try {
      expect(wire.answered(body).map(([id]) => id)).toEqual(wire.asked(body));
      checkRequest(body, incoming.url ?? "", incoming.headers);
    } catch (error) {
      return response.writeHead(400).end(String(error));
    }
    if (typeof turn === "function") return turn(response);
    const model = body.model ?? /models\/([^:]+)/.exec(incoming.url ?? "")?.[1];
    const events = Array.isArray(turn)
      ? turn
      : wire.events({ ...turn, model, calls: turn.calls?.map((each) => ({ id: `c${++ids}`, ...each })) });
    return trickle(response, `: hello\r\n\r\n${frames(events).replaceAll("\n", "\r\n")}`, () => 23);
  }, server);
  return {
    ...started,
    requests,
    /** This entry for config.toml declares the server as the provider x. */
    entry: `[providers.x]\nwire = "${name}"\nbase_url = "${started.url}${wire.base}"\n`,
    results: () => wire.answered(requests.at(-1)?.body).map(([, text]) => text),
  };
}

/** Runs `qi run --json` with a configuration. */
export async function runWith(home: Home, cwd: string, config: string, flags: string[] = [], env = {}) {
  const file = home.workspace({ "c.toml": config }).at("c.toml");
  const command = flags[0] === "resume" ? [] : ["run", "go"];
  const exit = await home.qi([...command, ...flags, "--json", "--config", file], { cwd, env });
  const events = exit.stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return { ...exit, result: events.at(-1), of: (type: string) => events.filter((event) => event.type === type) };
}
