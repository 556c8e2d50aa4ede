// Backs up a file before it changes, by hard link or by copy, depending on the operation. The backup is its "original".
import { type BigIntStats, lstatSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MAX_CHUNKED_BYTES, MAX_SECRET_FILE_BYTES } from "../../base/limits.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { tryReaddir } from "../../files/path-info.ts";
import type { Entry } from "../../files/tree/entry.ts";
import { gitFileOf } from "../git-files.ts";
import { plainBackupPathOf } from "../store/contents.ts";
import { detachLink, movedLinkName, type Recording } from "../store/recording.ts";
import type { Store } from "../store/store.ts";
import type { Workspace } from "../workspace.ts";

/** The operation that is about to happen. `remove` also covers a file that is about to be replaced by a rename. */
export type Access = "create" | "write" | "metadata" | "remove" | "move";

export interface Original {
  entry: Entry;
  /** The backup is a hard link, so it is valid only if the file really gets unlinked. */
  isProvisional?: boolean;
}

export function keepOriginal(
  recording: Recording,
  path: string,
  entry: Entry,
  stats: BigIntStats,
  access: Access,
): Original {
  const isLastLink = access === "remove" && stats.nlink === 1n;
  // A file that stays in the workspace under another name is hard-linked only if it is too large to copy.
  // `copyLinkedOriginals` then protects the backup from later writes.
  const isTooLarge = access !== "write" && entry.size > MAX_CHUNKED_BYTES;
  const linkName = isLastLink ? undefined : movedLinkName(stats);
  const linked = (isLastLink || isTooLarge) && recording.link(path, entry, linkName);
  return linked ? { entry: linked, isProvisional: isLastLink } : { entry: recording.copy(path, entry) };
}

/** Before an in-place write, replaces each backup that is a hard link to this file with a real copy. */
export function copyLinkedOriginals(workspace: Workspace, stats: BigIntStats): void {
  if (stats.nlink === 1n || stats.size <= MAX_CHUNKED_BYTES) return;
  for (const id of readdirSync(join(workspace.store.directory, "recordings"))) {
    const file = `recordings/${id}/${movedLinkName(stats)}`;
    if (isLinkTo(workspace, file, stats)) detachLink(workspace, file);
  }
}

/**
 * Does the same for a file that is open but unlinked. Its backups can have any name, so this searches all recordings by
 * inode. Returns how many it replaced.
 */
export function copyOriginalsOfUnlinkedFile(workspace: Workspace, stats: BigIntStats): number {
  const { store } = workspace;
  const recordings = readdirSync(join(store.directory, "recordings"));
  const files = recordings.flatMap((id) =>
    tryReaddir(store.directoryOf(id)).map(({ name }) => `recordings/${id}/${name}`),
  );
  const links = files.filter((file) => hasInode(store, file, stats));
  for (const file of links) detachLink(workspace, file);
  return links.length;
}

/** True if a file in the store is a hard link to the workspace file that has these stats. */
export function isLinkTo({ store }: Workspace, file: string, stats: BigIntStats): boolean {
  return stats.nlink > 1n && hasInode(store, file, stats);
}

function hasInode(store: Store, file: string, stats: BigIntStats): boolean {
  const kept = lstatSync(plainBackupPathOf(store, file), { bigint: true, throwIfNoEntry: false });
  return kept?.ino === stats.ino && kept.dev === stats.dev;
}

/**
 * True if a hard-linked backup should move into the store's encrypted chunks: either it may contain a secret, or it can
 * be deduplicated against the file that replaced it.
 */
export function shouldMoveToChunks(
  workspace: Workspace,
  path: string,
  before: Entry,
  after: Entry | undefined,
): boolean {
  if (gitFileOf(path)?.role === "object") return false;
  if (workspace.isSensitive(path)) return true;
  return !isGenerated(path) && before.size <= (after ? MAX_CHUNKED_BYTES : MAX_SECRET_FILE_BYTES);
}

/** A plain backup is a file of its own in the store's directory, as opposed to chunks in its database. */
export function deletePlainBackups({ store }: Workspace, files: Iterable<string>): void {
  for (const file of files) rmSync(plainBackupPathOf(store, file), { force: true });
}
