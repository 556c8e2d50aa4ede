import { randomBytes } from "node:crypto";
import {
  type Preview,
  Reasoning,
  type Reply,
  type ReplyFinish,
  type ToolCall,
  Usage,
} from "../../proto/gen/qi/v1/types.ts";
import { WireError } from "../wire-error.ts";

/** This limits text, thinking, arguments and replay state together, so that a reply always fits in a gRPC message. */
const MAX_REPLY_CHARS = 16 * 1024 * 1024;
const MAX_REPLY_CALLS = 1000;

/** Collects a reply as it arrives. Every wire's reader fills in this one shape. */
export class ReplyBuilder {
  text = "";
  thinking = "";
  readonly calls: ToolCall[] = [];
  usage: Usage = Usage.create();
  /** How many of the input's tokens were written to the provider's cache, which may cost more. */
  cacheWriteTokens = 0;
  /** This is set only if the provider says what it charged. */
  costUsd: number | undefined;
  finish: ReplyFinish = "stop";
  /** The provider marks the text as a remark on the way, and not as an answer. */
  isCommentary = false;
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
    const argumentChars = this.calls.reduce((sum, call) => sum + call.arguments.length, 0);
    const chars = this.text.length + this.thinking.length + argumentChars + stateChars;
    if (chars <= MAX_REPLY_CHARS && this.calls.length <= MAX_REPLY_CALLS) return;
    throw new WireError(`the reply is over ${MAX_REPLY_CHARS} characters or ${MAX_REPLY_CALLS} calls`, { status: 200 });
  }

  /**
   * Gives each call a name and an id of its own, where the provider did not. `replayState` is what the provider wants
   * back in later requests, such as signed thinking, and `origin` names the model that may get it.
   */
  build(origin: string, replayState: object | undefined): Reply {
    const state = replayState ? JSON.stringify(replayState) : "";
    this.checkSize(state.length);
    const ids = new Set<string>();
    for (const call of this.calls) {
      // Nine letters and digits suit every provider.
      if (!call.id || ids.has(call.id)) call.id = randomBytes(5).toString("hex").slice(0, 9);
      ids.add(call.id);
      call.tool ||= "unnamed";
    }
    const { text, thinking, calls, usage, finish, costUsd, isCommentary } = this;
    return {
      text,
      reasoning: thinking || state ? Reasoning.create({ text: thinking, origin, state }) : undefined,
      calls,
      usage,
      finish,
      costUsd,
      isCommentary,
      droppedThinking: false,
      windowTokens: 0,
    };
  }
}
