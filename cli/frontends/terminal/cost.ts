import { formatDollars } from "../../view/text.ts";
import type { Translate } from "../../view/words/index.ts";

export function formatCost(say: Translate, costUsd: number | undefined): string {
  return costUsd === undefined ? say("costUnknown") : formatDollars(costUsd);
}
