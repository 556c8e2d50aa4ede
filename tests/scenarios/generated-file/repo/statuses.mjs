// Made by generate.mjs from statuses.json. Do not edit.
export const OPEN = "open";
export const PAID = "paid";
