import { Refusal } from "../../proto/sys/errors.ts";
import { readText } from "../../proto/sys/settings-file.ts";

const MAX_FILE_BYTES = 256 * 2 ** 20;

/**
 * Reads a JSON Lines file, skipping blank lines. `parse` gets each value, with its file and line for error messages.
 * `advice` is appended to the error for a line that is not JSON.
 */
export function readJsonLines<T>(path: string, advice: string, parse: (data: unknown, where: string) => T): T[] {
  const records: T[] = [];
  const lines = readText(path, MAX_FILE_BYTES).split(/\r\n?|\n/);
  for (const [index, line] of lines.entries()) {
    if (!line.trim()) continue;
    const where = `${path}, line ${index + 1}`;
    let data: unknown;
    try {
      data = JSON.parse(line);
    } catch {
      throw new Refusal(`${where} is not JSON. ${advice}`);
    }
    records.push(parse(data, where));
  }
  return records;
}
