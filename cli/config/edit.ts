// Changing one list in a TOML file, with the user's comments and layout left as they are.
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { parse, patch } from "@decimalturn/toml-patch";
import { writeDurably } from "../../proto/runtime/disk.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { lock } from "../../proto/runtime/sqlite.ts";
import { parseConfig, readText } from "./file.ts";

const LOCK_WAIT_MS = 10_000;

/** `key` is `table.name`. Nothing is written unless the result is valid. Returns the list as it now is. */
export function editList(path: string, key: string, change: (list: string[]) => string[]): string[] {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  if (!lock(`${path}.lock`, LOCK_WAIT_MS)) throw new Refusal(`Another qi is changing ${path}. Try again.`);
  const text = existsSync(path) ? readText(path) : "version = 1\n";
  parseConfig(text, path);
  const document = parse(text);
  const [wantedTable = "", wantedName = ""] = key.split(".");
  const spelling = (within: object, name: string): string =>
    Object.keys(within).find((each) => each.toLowerCase() === name) ?? name;
  const tableName = spelling(document, wantedTable);
  const table = document[tableName] ?? {};
  const name = spelling(table, wantedName);
  const list = change(table[name] ?? []);
  const patched = patch(text, { ...document, [tableName]: { ...table, [name]: list } });
  parseConfig(patched, "Nothing was changed");
  writeDurably(
    existsSync(path) ? realpathSync(path) : path,
    Buffer.from(patched.endsWith("\n") ? patched : `${patched}\n`),
  );
  return list;
}
