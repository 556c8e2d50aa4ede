export const SANDBOX_PROBLEMS = {} as const;
