import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../../proto/sys/errors.ts";

const FDINFO = "/proc/self/fdinfo";
const STDERR = 2;
const CLOSE_ON_EXEC = 0o2000000;

/**
 * Closes the file descriptors inherited from the shell that started the supervisor, which would otherwise leak into
 * every sandbox. Node sets close-on-exec on those that it opens, but only on the lowest-numbered of those that it
 * inherits.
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
      // The listing includes the descriptor that `readdirSync` used, which is closed by now. Another thread may have
      // closed one too.
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}
