// A scripted model with a context window, which it counts with a real tokenizer and enforces.
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { type Answer, asReply, httpError, type Request, type Turn } from "./model.ts";

const MAX_REQUESTS = 20_000;

export interface Script {
  window: number;
  /** Answers the nth request that offers tools, counted from 1. */
  step(n: number, request: Request): Answer;
  summary?(n: number, request: Request): Answer;
  /** The refusal does not name the window. */
  terse?: boolean;
}

export function scriptWithWindow({
  window,
  step,
  summary = (n) => `Decisions: choice-${n}.\nProgress: part-${n}.`,
  terse,
}: Script) {
  const seen = {
    steps: 0,
    summaries: [] as Request["body"][],
    overflows: 0,
    bytes: 0,
    unchanged: 0,
    last: undefined as unknown as Request["body"],
  };
  let previous: string[] = [];
  let counts = new Map<string, number>();
  const turn = (request: Request) => {
    const { body } = request;
    const parts = [body.tools ?? [], ...body.messages].map((part) => JSON.stringify(part));
    counts = new Map(parts.map((part) => [part, counts.get(part) ?? countTokens(part)]));
    const promptTokens = parts.reduce((sum, part) => sum + (counts.get(part) ?? 0), 0);
    const changedAt = parts.findIndex((part, index) => part !== previous[index]);
    const bytes = (some: string[]) => some.reduce((sum, part) => sum + Buffer.byteLength(part), 0);
    seen.bytes += bytes(parts);
    seen.unchanged += bytes(changedAt < 0 ? parts : parts.slice(0, changedAt));
    previous = parts;
    try {
      if (promptTokens > window) {
        seen.overflows += 1;
        const message = terse ? "Too long." : `This model's maximum context length is ${window} tokens.`;
        return httpError(400, { code: "context_length_exceeded", message });
      }
      if (body.tools) seen.last = body;
      const answer = body.tools ? step(++seen.steps, request) : summary(seen.summaries.push(body), request);
      return { promptTokens, ...asReply(answer) };
    } finally {
      // Only the last message is kept, because thousands of whole requests would fill the memory.
      request.body = { ...body, messages: body.messages.slice(-1) };
    }
  };
  const text = () => seen.last.messages.map(({ content }) => content ?? "").join("\n");
  return { turns: Array<Turn>(MAX_REQUESTS).fill(turn), seen, text };
}

export const FIRST_INSTRUCTION = "Read every part. Never touch db/, and keep 中文注释 as they are.";
export const FACT = "the staging gateway listens on port 48213";

/** Scripts a Run that reads a new file at each Step. The third file holds `FACT`, which the Run recalls at its end. */
export function longRun(steps: number) {
  const content = (n: number) => {
    const lines = Array.from(
      { length: 12 },
      (_, line) => `export const part${n}_${line} = compute(${n * line}, "item");\n`,
    );
    if (n === 3) lines.push(`// ${FACT}\n`);
    return lines.join("");
  };
  const files = Object.fromEntries(Array.from({ length: steps }, (_, n) => [`src/p${n + 1}.js`, content(n + 1)]));
  const step = (n: number) => {
    if (n === steps) return "done";
    if (n === steps - 1) return { name: "recall", args: { query: "which port does staging use?" } };
    return { name: "read", args: { path: `src/p${n}.js` } };
  };
  return { files, ...scriptWithWindow({ window: 32_000, step }) };
}
