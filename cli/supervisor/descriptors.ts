import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../../proto/sys/errors.ts";

const FDINFO = "/proc/self/fdinfo";
const STDERR = 2;
const CLOSE_ON_EXEC = 0o2000000;

/**
 * Closes the files that the first terminal's shell left open, which would otherwise reach every sandbox. Node marks its
 * own descriptors close-on-exec, but only the lowest of those that it inherits.
 */
export function closeInheritedDescriptors(): void {
  if (!existsSync(FDINFO)) return;
  for (const name of readdirSync(FDINFO)) {
    const descriptor = Number(name);
    if (descriptor <= STDERR) continue;
    try {
      const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`${FDINFO}/${name}`, "utf8"))?.[1];
      const isInherited = flags !== undefined && !(Number.parseInt(flags, 8) & CLOSE_ON_EXEC);
      if (isInherited) closeSync(descriptor);
    } catch (error) {
      // The descriptor that read the directory has been closed since, and another thread's may have been too.
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}
