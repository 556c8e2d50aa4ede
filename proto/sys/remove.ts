import { execFile } from "node:child_process";

/**
 * Removes as much as it can, and never rejects. If the first try fails, it makes the tree writable and tries once more,
 * because some tools, such as Go, leave directories that their owner may not write in.
 */
export function removeTree(directory: string): Promise<void> {
  const script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwx "$0"; rm -rf "$0"; }';
  return new Promise((resolve) => execFile("sh", ["-c", script, directory], () => resolve()));
}
