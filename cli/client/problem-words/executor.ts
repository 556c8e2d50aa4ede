import type { EXECUTOR_PROBLEMS } from "../../../proto/domain/problems/executor.ts";
import type { ProblemWords } from "./words.ts";

export const EXECUTOR_WORDS: Record<keyof typeof EXECUTOR_PROBLEMS, ProblemWords> = {};
