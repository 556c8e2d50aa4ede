// A Session at a glance: its Runs, and what its context is made of.
import type { MessageRole } from "../proto/gen/qi/v1/gateway.ts";
import type { SessionOutline } from "../proto/gen/qi/v1/kernel.ts";
import { type Session, titleOf } from "./session.ts";

const MAX_RECALLED_CHARS = 32_000;

export function outlineOf({ history, checkpoint, transcript }: Session): SessionOutline {
  const chars = (role: MessageRole): number =>
    transcript.messages
      .filter((message) => message.role === role)
      .flatMap(({ text, calls }) => [text, ...calls.map((call) => call.arguments)])
      .reduce((sum, text) => sum + text.length, 0);
  return {
    stretches: history.stretches.map(({ settings: { run, prompt, errand }, resumed, firstSeq, ended }) => {
      const typed = !resumed && (!errand || errand.lead) && prompt.length <= MAX_RECALLED_CHARS;
      return { run, prompt: typed ? prompt : "", title: resumed ? "" : titleOf(prompt), firstSeq, ended };
    }),
    systemChars: checkpoint.system.length,
    toolsChars: checkpoint.tools.reduce(
      (sum, { description, parameters }) => sum + (description + parameters).length,
      0,
    ),
    userChars: chars("user"),
    modelChars: chars("assistant"),
    resultsChars: chars("tool"),
  };
}
