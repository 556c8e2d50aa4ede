// Builds a Session's outline for front ends: its Runs, and how many tokens each part of its context takes.
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { MessageRole } from "../../proto/gen/qi/v1/gateway.ts";
import type { ContextUse, SessionOutline, SessionOutlineSegment } from "../../proto/gen/qi/v1/kernel.ts";
import { recallId } from "../context/transcript.ts";
import { RESUME_PROMPT } from "../core/notes-to-model.ts";
import { tokensOf, toolTokens } from "../core/tokens.ts";
import type { RunSegment } from "../session/history.ts";
import { titleOf } from "../session/listing.ts";
import type { Session } from "../session/session.ts";

const LARGEST_RESULTS = 3;
/** A longer prompt is left out of the terminal client's history of prompts. */
const MAX_PROMPT_CHARS = 32_000;

export function outlineOf(session: Session): SessionOutline {
  const { segments, rewinds } = session.history;
  return { segments: segments.map(outlineSegment), context: measureContext(session), rewinds };
}

function outlineSegment({ settings, isResumption, firstSeq, ended }: RunSegment): SessionOutlineSegment {
  const { run, prompt, request, continuation } = settings;
  const userOperation = isUserOperation(settings);
  const isNew = !isResumption && prompt !== RESUME_PROMPT;
  const wasTyped = isNew && (!userOperation || asKind(settings, "command") !== undefined);
  return {
    run,
    prompt: wasTyped && prompt.length <= MAX_PROMPT_CHARS ? prompt : "",
    title: isNew ? titleOf(prompt) : "",
    firstSeq,
    ended,
    request,
    userOperation,
    continued: continuation !== undefined,
  };
}

function measureContext({ checkpoint, transcript: { entries }, gauge }: Session): ContextUse {
  // The digest is the message that stands for all that compactions have dropped.
  const measure = (part: MessageRole | "digest"): number => {
    const inPart = entries.filter(({ message, isDigest }) => (isDigest ? "digest" : message.role) === part);
    return gauge.correct(inPart.reduce((sum, { tokens }) => sum + tokens, 0));
  };
  const results = entries.flatMap(({ call, seq, tokens }) => (call ? { call, seq, tokens } : []));
  const largest = results.sort((a, b) => b.tokens - a.tokens).slice(0, LARGEST_RESULTS);
  return {
    system: gauge.correct(tokensOf(checkpoint.system)),
    tools: gauge.correct(toolTokens(checkpoint.tools)),
    digest: measure("digest"),
    user: measure("user"),
    model: measure("assistant"),
    results: measure("tool"),
    window: gauge.window,
    assumed: !gauge.knownWindow,
    threshold: gauge.threshold,
    compactions: gauge.compactions,
    largest: largest.map(({ call, seq, tokens }) => ({
      id: recallId(seq),
      call: titleOf(`${call.tool} ${call.arguments}`),
      tokens: gauge.correct(tokens),
    })),
  };
}
