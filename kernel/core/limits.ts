export const MAX_CHECK_FAILURES = 3;
/** Times in a row that a check may be lost before it starts. */
export const MAX_CHECK_CANCELS = 3;
/** Times that a check passes at one stop, when other checks keep changing files after it. */
export const MAX_CHECK_ROUNDS = 2;
export const MAX_CUT_REPLIES = 3;
/** Replies in a row with neither text nor a call. */
export const MAX_EMPTY_REPLIES = 3;
/** Answers that do not fit the output schema, from a start or a resumption. */
export const MAX_MISMATCHES = 4;
export const MAX_MODEL_RETRIES = 5;
/** Doubles with each retry. */
export const FIRST_RETRY_WAIT_MS = 500;
/** A server that asks for a longer wait is not waited for. */
export const MAX_RETRY_WAIT_MS = 300_000;
/** Compactions for one Step whose prompt the provider keeps refusing as too long. */
export const MAX_OVERFLOWS = 4;
/** Times that the executor may be lost under one read. */
export const MAX_READ_LOSSES = 3;
