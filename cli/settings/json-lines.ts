// Reading a file of JSON lines.
import { Refusal } from "../../proto/sys/errors.ts";
import { readText } from "./file.ts";

const MAX_FILE_BYTES = 256 * 2 ** 20;

/** `take` gets each value with the name of its line. Blank lines are skipped. */
export function readJsonLines<T>(path: string, advice: string, take: (data: unknown, where: string) => T): T[] {
  const taken: T[] = [];
  for (const [index, line] of readText(path, MAX_FILE_BYTES)
    .split(/\r\n?|\n/)
    .entries()) {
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
