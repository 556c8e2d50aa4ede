/** What the store for undo may hold, unless `[undo] max_gb` says otherwise. */
export const DEFAULT_UNDO_BUDGET_BYTES = 20e9;
