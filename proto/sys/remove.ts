import { execFile } from "node:child_process";

/** Never rejects. Some tools, such as Go's module cache, leave directories that their owner may not write in. */
export function removeTree(directory: string): Promise<void> {
  const line = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwx "$0"; rm -rf "$0"; }';
  return new Promise((resolve) => execFile("sh", ["-c", line, directory], () => resolve()));
}
