import { formatDollars } from "../../view/text.ts";
import type { Say } from "../../view/words/index.ts";

export function formatCost(say: Say, costUsd: number | undefined): string {
  return costUsd === undefined ? say("costUnknown") : formatDollars(costUsd);
}
