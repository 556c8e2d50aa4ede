export const GATEWAY_PROBLEMS = {} as const;
