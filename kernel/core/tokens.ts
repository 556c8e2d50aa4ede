// Estimates sizes in tokens without a tokenizer. context/window-gauge.ts corrects them by the provider's counts.
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";

export const CHARS_PER_TOKEN = 4;
/** A chat template adds about this much markup around a message. */
const FRAME_TOKENS = 6;
const IMAGE_TOKENS = 1600;

/** An ASCII character counts as a quarter of a token, and a Chinese one as about one. */
export function tokensOf(text: string): number {
  return Math.ceil(text.length / CHARS_PER_TOKEN + (Buffer.byteLength(text) - text.length) * 0.4);
}

export function messageTokens({ text, reasoning, calls, images }: Message): number {
  const own = FRAME_TOKENS + tokensOf(text) + tokensOf(reasoning?.text ?? "") + images.length * IMAGE_TOKENS;
  return calls.reduce((sum, call) => sum + 2 * FRAME_TOKENS + tokensOf(call.arguments), own);
}

export function toolTokens(tools: readonly ToolSpec[]): number {
  return tools.reduce((sum, tool) => sum + 2 * FRAME_TOKENS + tokensOf(tool.description + tool.parameters), 0);
}

/** Shortens a text to about that many tokens, by keeping its start and its end with `gap` between them. */
export function clip(text: string, tokens: number, gap = "[…]"): string {
  const all = tokensOf(text);
  if (all <= tokens) return text;
  const half = Math.floor((text.length * Math.max(tokens - tokensOf(gap), 0)) / all / 2);
  return `${text.slice(0, half)}\n${gap}\n${text.slice(text.length - half)}`.toWellFormed();
}
