import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../../proto/sys/errors.ts";

const INFO = "/proc/self/fdinfo";
const CLOSE_ON_EXEC = 0o2000000;

/**
 * What the first terminal's shell left open would otherwise reach every sandbox. Node marks its own
 * descriptors close-on-exec, and of the inherited ones only the lowest.
 */
export function closeInherited(): void {
  for (const name of existsSync(INFO) ? readdirSync(INFO) : []) {
    try {
      const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`${INFO}/${name}`, "utf8"))?.[1];
      if (Number(name) > 2 && flags && !(Number.parseInt(flags, 8) & CLOSE_ON_EXEC)) closeSync(Number(name));
    } catch (error) {
      // The listing's own has been closed since, and another thread's may have been.
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}
