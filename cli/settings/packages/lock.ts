// Reads and writes lock files, which pin the exact extension packages that a user or a project has installed.
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { Refusal } from "../../../proto/sys/errors.ts";
import { readText } from "../../../proto/sys/settings-file.ts";
import { parseJson } from "../extensions/json.ts";
import type { TryReading } from "../extensions/mistakes.ts";
import type { Resource, Scope } from "../extensions/places.ts";
import { validate } from "../file.ts";
import { Version } from "../schema.ts";
import { listManifestResources, MANIFEST, PackageId, parseManifest } from "./manifest.ts";

const Source = z.object({
  type: z.enum(["npm", "git", "local"]),
  /** `specifier` is what was asked for, and `resolved` is the exact version or commit. Neither includes the type. */
  specifier: z.string(),
  resolved: z.string(),
  /** npm's hash of the tarball. */
  integrity: z.string().optional(),
  /** Qi's hash of the package's files, which is also its folder name in the store. */
  digest: z.string().regex(/^sha256-[0-9a-f]{64}$/, "must be sha256- and 64 hexadecimal digits"),
});
const LockFile = z.object({
  schemaVersion: Version,
  packages: z.record(PackageId, z.object({ version: z.string(), source: Source })),
});
export type Source = z.infer<typeof Source>;
export type Lock = z.infer<typeof LockFile>;

export function userLockPath(home: string): string {
  return join(home, "packages/lock.json");
}

export function storePath(home: string, digest = ""): string {
  return join(home, "packages/store", digest);
}

export function parseLock(text: string, path: string): Lock {
  return validate(LockFile, parseJson(text, path), path);
}

export function readLock(path: string): Lock {
  return existsSync(path) ? parseLock(readText(path), path) : { schemaVersion: 1, packages: {} };
}

export function serializeLock({ packages }: Lock): string {
  const sorted = Object.fromEntries(Object.entries(packages).sort(([a], [b]) => (a < b ? -1 : 1)));
  return `${JSON.stringify({ schemaVersion: 1, packages: sorted }, null, 2)}\n`;
}

export function listPackagedResources(
  home: string,
  { packages }: Lock,
  scope: Scope,
  tryReading: TryReading,
): Resource[] {
  return Object.entries(packages).flatMap(
    ([id, { source }]) =>
      tryReading(() => {
        const directory = storePath(home, source.digest);
        if (!existsSync(directory)) throw new Refusal(`the package ${id} is not installed. To get it: qi install`);
        const path = join(directory, MANIFEST);
        return listManifestResources(directory, parseManifest(readText(path), path), scope);
      }) ?? [],
  );
}
