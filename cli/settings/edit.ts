// Edits a TOML config file, preserving the user's comments and layout.
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { parse, patch } from "@decimalturn/toml-patch";
import { writeDurably } from "../../proto/sys/disk.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { readText } from "../../proto/sys/settings-file.ts";
import { tryLock } from "../../proto/sys/sqlite.ts";
import { parseConfig } from "./file.ts";
import type { Config } from "./schema.ts";

const LOCK_WAIT_MS = 10_000;

type Table = Record<string, unknown>;
/** Maps a dotted config key to its new value, to undefined to remove it, or to a function that updates its list. */
export type ConfigChanges = Record<string, string | number | boolean | undefined | ((list: string[]) => string[])>;

/** Edits the file under a lock, so no concurrent change is lost. Nothing is written unless the result is valid. */
export function editConfig(path: string, changes: ConfigChanges): Config {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const unlock = tryLock(`${path}.lock`, LOCK_WAIT_MS);
  if (!unlock) throw new Refusal(`Another qi is changing ${path}. Try again.`);
  try {
    let text = existsSync(path) ? readText(path) : "version = 1\n";
    // This validates the file before the edit, so that an existing error is reported with the file's path.
    parseConfig(text, path);
    for (const [key, change] of Object.entries(changes)) text = patch(text, applyChange(parse(text), key, change));
    // The second argument, normally the path, is the prefix of any error message.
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
