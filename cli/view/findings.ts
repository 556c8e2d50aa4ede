// Says what a model's code review found, or why there is none.
import type { ReviewTargetKind } from "../../proto/gen/qi/v1/executor.ts";
import type { Finding } from "../client/review/findings.ts";
import { type Line, oneLine, plain, type Tone } from "./text.ts";
import type { Phrase, Translate } from "./words/index.ts";

const MAX_LINE_CHARS = 400;
const TONES: Record<Finding["severity"], Tone> = { high: "bad", medium: "caution", low: "strong" };

/** Each finding is a heading and then its explanation, which may have several lines. */
export function describeFindings(say: Translate, findings: readonly Finding[]): Line[] {
  if (findings.length === 0) return [{ tone: "good", text: say("review.none") }];
  const lines = findings.flatMap((finding): Line[] => {
    const heading = [describePlace(say, finding), say(`review.${finding.severity}`), finding.title];
    return [
      { tone: TONES[finding.severity], text: heading.map((part) => oneLine(part, MAX_LINE_CHARS)).join(" · ") },
      // The indent keeps the model's text from reading as another finding's heading.
      { tone: "normal", text: plain(finding.explanation).trim().replace(/^/gm, "  ") },
    ];
  });
  return [{ tone: "strong", text: say("review.count", findings.length) }, ...lines];
}

function describePlace(say: Translate, { file, line, claimed }: Finding): string {
  if (file === null) return say("review.noSuchFile", (claimed ?? "").replace(/:[^:]*$/, ""));
  return line === null ? say("review.noSuchLine", file) : `${file}:${line}`;
}

export function explainNoReview(kind: Exclude<ReviewTargetKind, "changes">, base: string | undefined): Phrase {
  if (kind === "nothing" && base === undefined) return ["review.nothingUncommitted"];
  return [`review.${kind}`, oneLine(base ?? "")];
}
