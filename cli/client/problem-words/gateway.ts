import type { GATEWAY_PROBLEMS } from "../../../proto/domain/problems/gateway.ts";
import type { ProblemWords } from "./words.ts";

export const GATEWAY_WORDS: Record<keyof typeof GATEWAY_PROBLEMS, ProblemWords> = {};
