// Changes settings in a TOML file, and leaves the user's comments and layout as they are.
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { parse, patch } from "@decimalturn/toml-patch";
import { writeDurably } from "../../proto/sys/disk.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { tryLock } from "../../proto/sys/sqlite.ts";
import { parseConfig, readText } from "./file.ts";
import type { Config } from "./schema.ts";

const LOCK_WAIT_MS = 10_000;

type Table = Record<string, unknown>;
/**
 * Maps a dotted name to its new value, to undefined to remove the key, or to a function that changes the key's list.
 */
export type ConfigChanges = Record<string, string | number | boolean | undefined | ((list: string[]) => string[])>;

/** The file is read under a lock, so no other process's change is lost. Nothing is written unless the result is valid. */
export function editConfig(path: string, changes: ConfigChanges): Config {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const unlock = tryLock(`${path}.lock`, LOCK_WAIT_MS);
  if (!unlock) throw new Refusal(`Another qi is changing ${path}. Try again.`);
  try {
    let text = existsSync(path) ? readText(path) : "version = 1\n";
    // A mistake that the file already has is reported under the file's own name.
    parseConfig(text, path);
    for (const [key, change] of Object.entries(changes)) text = patch(text, applyChange(parse(text), key, change));
    const config = parseConfig(text, "Nothing was changed");
    if (!text.endsWith("\n")) text += text.includes("\r\n") ? "\r\n" : "\n";
    const target = existsSync(path) ? realpathSync(path) : path;
    writeDurably(target, Buffer.from(text));
    return config;
  } finally {
    unlock();
  }
}

function applyChange(table: Table, key: string, change: ConfigChanges[string]): Table {
  const [wanted = "", ...rest] = key.split(".");
  const name = Object.keys(table).find((each) => each.toLowerCase() === wanted) ?? wanted;
  const { [name]: old, ...others } = table;
  if (rest.length > 0) return { ...table, [name]: applyChange((old ?? {}) as Table, rest.join("."), change) };
  if (change === undefined) return others;
  return { ...table, [name]: typeof change === "function" ? change((old ?? []) as string[]) : change };
}
