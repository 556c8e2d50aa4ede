import { randomBytes } from "node:crypto";
import { type Preview, type Reply, type ReplyFinish, type ToolCall, Usage } from "../../proto/gen/qi/v1/types.ts";
import { WireError } from "../faults.ts";

/** Of text, thinking, arguments and state together, so that a reply always fits a gRPC message. */
const MAX_REPLY_CHARS = 16 * 1024 * 1024;
const MAX_REPLY_CALLS = 1000;

/** A reply as it arrives, in the one shape that every wire is read into. */
export class Draft {
  text = "";
  thinking = "";
  readonly calls: ToolCall[] = [];
  usage: Usage = Usage.create();
  /** Of the input, the tokens that were written to the provider's cache, which may cost more. */
  cacheWritten = 0;
  /** If the provider says what it charged. */
  costUsd: number | undefined;
  finish: ReplyFinish = "stop";
  readonly #previews: Preview[] = [];

  append(kind: "answer" | "thinking", text: string | null | undefined): void {
    if (!text) return;
    if (kind === "answer") this.text += text;
    else this.thinking += text;
    const last = this.#previews.at(-1);
    if (last?.kind === kind) last.text += text;
    else this.#previews.push({ kind, text });
  }

  addCall(id?: string | null, tool?: string | null, args?: string | null): ToolCall {
    const call = { id: id ?? "", tool: tool ?? "", arguments: args ?? "" };
    this.calls.push(call);
    return call;
  }

  takePreviews(): Preview[] {
    return this.#previews.splice(0);
  }

  checkSize(stateChars = 0): void {
    const size = this.calls.reduce((sum, call) => sum + call.arguments.length, this.text.length + this.thinking.length);
    if (size + stateChars <= MAX_REPLY_CHARS && this.calls.length <= MAX_REPLY_CALLS) return;
    throw new WireError(`the reply is over ${MAX_REPLY_CHARS} characters or ${MAX_REPLY_CALLS} calls`, { status: 200 });
  }

  reply(origin: string, kept: object | undefined): Reply {
    const state = kept ? JSON.stringify(kept) : "";
    this.checkSize(state.length);
    const ids = new Set<string>();
    for (const call of this.calls) {
      // Nine letters and digits suit every provider.
      if (!call.id || ids.has(call.id)) call.id = randomBytes(5).toString("hex").slice(0, 9);
      ids.add(call.id);
      call.tool ||= "unnamed";
    }
    const { text, thinking, calls, usage, finish, costUsd } = this;
    return {
      text,
      reasoning: thinking || state ? { text: thinking, origin, state, stale: false } : undefined,
      calls,
      usage,
      finish,
      costUsd,
      windowTokens: 0,
    };
  }
}
