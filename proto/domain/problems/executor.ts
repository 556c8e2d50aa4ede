export const EXECUTOR_PROBLEMS = {} as const;
