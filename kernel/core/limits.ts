/** How many answers a failing check or an objecting hook turns down before the Run parks. */
export const MAX_TRIES = 3;
/** How often a check may be lost before it starts. */
export const MAX_CHECK_CANCELS = 3;
/** How often a check runs on the final files after one answer, when those files keep changing. */
export const MAX_CHECK_ROUNDS = 3;
/** How many replies in a row the output limit may cut short. */
export const MAX_CUT_REPLIES = 3;
/** How many replies in a row may have neither text nor a call. */
export const MAX_EMPTY_REPLIES = 3;
/** How many answers may fail to fit the output schema, since the Run started or was resumed. */
export const MAX_MISMATCHES = 4;
export const MAX_MODEL_RETRIES = 5;
/** The wait doubles with each retry. */
export const FIRST_RETRY_WAIT_MS = 500;
/** If a server asks for a longer wait than this, the Run does not retry. */
export const MAX_RETRY_WAIT_MS = 300_000;
/** How many compactions one Step gets when the provider keeps refusing its prompt as too long. */
export const MAX_OVERFLOWS = 4;
/** How often the executor may die during one read before the read fails. */
export const MAX_READ_LOSSES = 3;
/** How many of a goal's Runs in a row may end on files that an earlier one ended on. */
export const MAX_STALE_RUNS = 3;
