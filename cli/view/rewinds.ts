import type { ContextRewound } from "../../proto/gen/qi/v1/events.ts";
import type { Phrase } from "./words.ts";

export function describeRewind({ beforeRun }: ContextRewound): Phrase {
  return beforeRun ? ["rewound", beforeRun] : ["rewindReversed"];
}
