// A Session at a glance: its Runs, and what its context is made of.
import type { MessageRole } from "../proto/gen/qi/v1/gateway.ts";
import type { ContextUse, SessionOutline } from "../proto/gen/qi/v1/kernel.ts";
import { RESUME_PROMPT } from "./context/prompt.ts";
import { tokensOf, toolTokens } from "./context/tokens.ts";
import { recallId } from "./context/transcript.ts";
import { type Session, titleOf } from "./session.ts";

const LARGEST_RESULTS = 3;
const MAX_RECALLED_CHARS = 32_000;

export function outlineOf(session: Session): SessionOutline {
  return {
    stretches: session.history.stretches.map(
      ({ settings: { run, prompt, errand, request, carried }, resumed, firstSeq, ended }) => {
        const typed =
          !resumed && prompt !== RESUME_PROMPT && (!errand || errand.preface) && prompt.length <= MAX_RECALLED_CHARS;
        return {
          run,
          prompt: typed ? prompt : "",
          title: resumed || prompt === RESUME_PROMPT ? "" : titleOf(prompt),
          firstSeq,
          ended,
          request,
          errand: errand !== undefined,
          carried: Boolean(carried?.count),
        };
      },
    ),
    context: contextOf(session),
    rewinds: session.history.rewinds,
  };
}

function contextOf({ checkpoint, transcript: { entries }, gauge }: Session): ContextUse {
  const part = (name: MessageRole | "digest"): number =>
    gauge.counted(
      entries.reduce(
        (sum, { message, digest, tokens }) => sum + ((digest ? "digest" : message.role) === name ? tokens : 0),
        0,
      ),
    );
  const largest = entries
    .flatMap(({ call, seq, tokens }) => (call ? { call, seq, tokens } : []))
    .sort((a, b) => b.tokens - a.tokens)
    .slice(0, LARGEST_RESULTS);
  return {
    system: gauge.counted(tokensOf(checkpoint.system)),
    tools: gauge.counted(toolTokens(checkpoint.tools)),
    ...{ digest: part("digest"), user: part("user"), model: part("assistant"), results: part("tool") },
    ...{ window: gauge.window, assumed: !gauge.known, threshold: gauge.threshold, compactions: gauge.compactions },
    largest: largest.map(({ call, seq, tokens }) => ({
      id: recallId(seq),
      call: titleOf(`${call.tool} ${call.arguments}`),
      tokens: gauge.counted(tokens),
    })),
  };
}
