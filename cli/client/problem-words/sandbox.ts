import type { SANDBOX_PROBLEMS } from "../../../proto/domain/problems/sandbox.ts";
import type { ProblemWords } from "./words.ts";

export const SANDBOX_WORDS: Record<keyof typeof SANDBOX_PROBLEMS, ProblemWords> = {};
