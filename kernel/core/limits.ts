/** How many answers a failing check or an objecting hook turns down before the Run parks. */
export const MAX_TRIES = 3;
/** How often a check may be cancelled before it starts, as by a crash. */
export const MAX_CHECK_CANCELS = 3;
/** How often a check runs on the final files after one answer, when those files keep changing. */
export const MAX_CHECK_ROUNDS = 3;
/** How many replies in a row the output limit may cut short. */
export const MAX_CUT_REPLIES = 3;
/** How many replies in a row may be neither an answer nor a call. */
export const MAX_NON_ANSWERS = 3;
/** How many answers may fail to fit the output schema, since the Run started or was resumed. */
export const MAX_MISMATCHES = 4;
/** A model that fails is tried again this often, within `QUICK_RETRIES_MS`, before a backup model is. */
export const QUICK_RETRIES = 2;
export const QUICK_RETRIES_MS = 10_000;
/** The wait doubles with each failure, up to a tenth of the time waited so far, within these bounds. */
export const FIRST_RETRY_WAIT_MS = 500;
export const LONGEST_RETRY_WAIT_MS = { least: 60_000, most: 600_000 };
/** A provider that keeps naming short waits is believed this many times, and then the doubling wait is the least. */
export const MAX_SHORT_NAMED_WAITS = 5;
/** A Run stays on a backup for at least this long, unless the provider that it left named a time. */
export const MIN_TIME_ON_BACKUP_MS = 60_000;
/** The defaults of `--max-wait`: for a headless client that blocks its caller, and for every other Run. */
export const MAX_WAIT_MS = { headless: 900_000, other: 43_200_000 };
/** How many compactions one Step gets when the provider keeps refusing its prompt as too long. */
export const MAX_OVERFLOWS = 4;
/** How often the executor may die during one read before the read fails. */
export const MAX_READ_LOSSES = 3;
/** How many of a goal's Runs in a row may end on files that an earlier one ended on. */
export const MAX_STALE_RUNS = 3;
/** How often crashes may interrupt the steps of one delivery. */
export const MAX_DELIVERY_INTERRUPTIONS = 10;
