import { Refusal } from "../../proto/sys/errors.ts";
import { readText } from "./file.ts";

const MAX_FILE_BYTES = 256 * 2 ** 20;

/**
 * Reads a file of JSON lines, and skips blank ones. `take` gets each value, and its file and line for use in messages.
 */
export function readJsonLines<T>(path: string, advice: string, take: (data: unknown, where: string) => T): T[] {
  const taken: T[] = [];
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
    taken.push(take(data, where));
  }
  return taken;
}
