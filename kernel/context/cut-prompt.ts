// Recognises a reply to a prompt that the server cut without saying so, as Ollama does. Such a server drops the oldest
// messages, and with them the task.
import { stateProblem } from "../../proto/domain/problems/index.ts";
import { ModelFault, type Reply } from "../../proto/gen/qi/v1/types.ts";
import { messageTokens } from "../core/tokens.ts";
import type { Transcript } from "./transcript.ts";
import type { Gauge } from "./window-gauge.ts";

/** No server has a smaller window, so a provider's lower count of a prompt's tokens is a placeholder. */
const SMALLEST_WINDOW = 2048;
/** A prompt must have grown by this many tokens for a level count to mean anything. */
const MIN_GROWTH = 256;
/** A count is level if it has grown by less than this share of the prompt's growth. */
const LEVEL_SHARE = 0.02;

/** Returns the fault that takes the reply's place, or undefined if the prompt seems to have been read whole. */
export function findCutPrompt(reply: Reply, transcript: Transcript, gauge: Gauge): ModelFault | undefined {
  const windowTokens = findExceededWindow(reply, transcript) || findLevelCount(reply, transcript, gauge);
  if (!windowTokens) return undefined;
  return ModelFault.create({
    kind: "overflow",
    windowTokens,
    ...stateProblem("promptWasCut", { tokens: windowTokens }),
  });
}

/** A server that loads its model on demand names its window only with the first reply. */
function findExceededWindow({ windowTokens }: Reply, transcript: Transcript): number {
  const mayBeCut = windowTokens > 0 && transcript.tokens > windowTokens;
  return mayBeCut && countCertainTokens(transcript) > windowTokens ? windowTokens : 0;
}

/** Returns the level at which the provider's count has stayed while the prompt grew past it, or 0. */
function findLevelCount({ usage }: Reply, transcript: Transcript, { largestCount }: Gauge): number {
  const counted = usage?.input ?? 0;
  if (!largestCount || counted < SMALLEST_WINDOW) return 0;
  const level = Math.max(counted, largestCount.counted);
  const isLevelAt = (estimated: number): boolean => {
    const growth = estimated - largestCount.estimated;
    return estimated > level && growth >= MIN_GROWTH && counted - largestCount.counted < growth * LEVEL_SHARE;
  };
  // The first test is the cheap one.
  return isLevelAt(transcript.tokens) && isLevelAt(countCertainTokens(transcript)) ? level : 0;
}

/** Leaves out earlier thinking and images, which a provider may drop from a prompt that it reads whole. */
function countCertainTokens({ entries, openingTokens }: Transcript): number {
  const sizes = entries.map(({ message }) => messageTokens({ ...message, reasoning: undefined, images: [] }));
  return sizes.reduce((sum, size) => sum + size, openingTokens);
}
