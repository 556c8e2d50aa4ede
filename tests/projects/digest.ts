import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

/** Each path in a tree, with its type, its mode, and its content's hash or its link's target. */
export type Digest = Map<string, string>;

export function digestTree(root: string): Digest {
  const digest: Digest = new Map();
  const visit = (name: string) => {
    const path = join(root, name);
    const stats = lstatSync(path);
    let content = "";
    if (stats.isSymbolicLink()) content = readlinkSync(path);
    if (stats.isFile()) content = createHash("sha256").update(readFileSync(path)).digest("hex");
    digest.set(name, `${stats.mode.toString(8)} ${content}`);
    if (stats.isDirectory()) for (const child of readdirSync(path)) visit(join(name, child));
  };
  visit(".");
  return digest;
}

export function differences(before: Digest, after: Digest) {
  const found: string[] = [];
  for (const [name, entry] of before) {
    if (!after.has(name)) found.push(`removed ${name}`);
    else if (after.get(name) !== entry) found.push(`changed ${name}`);
  }
  for (const name of after.keys()) {
    if (!before.has(name)) found.push(`added ${name}`);
  }
  return found;
}
