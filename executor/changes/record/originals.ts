// Keeps the original of a file, by a hard link or by a copy, depending on what is about to happen to the file.
import { type BigIntStats, lstatSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MAX_CHUNKED_BYTES, MAX_SECRET_FILE_BYTES } from "../../base/limits.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { tryReaddir } from "../../files/path-info.ts";
import type { Entry } from "../../files/tree/entry.ts";
import { gitFileOf } from "../git-files.ts";
import { wholeFileOf } from "../store/contents.ts";
import { detachLink, movedLinkName, type Recording } from "../store/recording.ts";
import type { Store } from "../store/store.ts";
import type { Workspace } from "../workspace.ts";

/** `remove` is also for a name that another file is about to take. */
export type Access = "create" | "write" | "metadata" | "remove" | "move";

export interface Original {
  entry: Entry;
  /** The original is a hard link, which keeps the content only if the file really loses its name. */
  isProvisional?: boolean;
}

export function keepOriginal(
  recording: Recording,
  path: string,
  entry: Entry,
  stats: BigIntStats,
  access: Access,
): Original {
  const isLastName = access === "remove" && stats.nlink === 1n;
  // A file that lives on under another name is linked only if it is too large to copy. `copyLinkedOriginals` guards
  // that.
  const isTooLarge = access !== "write" && entry.size > MAX_CHUNKED_BYTES;
  const linkName = isLastName ? undefined : movedLinkName(stats);
  const linked = (isLastName || isTooLarge) && recording.link(path, entry, linkName);
  return linked ? { entry: linked, isProvisional: isLastName } : { entry: recording.copy(path, entry) };
}

/** Before a write in place, copies the file for each recording that has only a link to it. */
export function copyLinkedOriginals(workspace: Workspace, stats: BigIntStats): void {
  if (stats.nlink === 1n || stats.size <= MAX_CHUNKED_BYTES) return;
  for (const id of readdirSync(join(workspace.store.directory, "recordings"))) {
    const file = `recordings/${id}/${movedLinkName(stats)}`;
    if (isLinkTo(workspace, file, stats)) detachLink(workspace, file);
  }
}

/** Does the same for a file that has been removed, whose links may have any name. Returns how many there were. */
export function copyUnnamedOriginals(workspace: Workspace, stats: BigIntStats): number {
  const { store } = workspace;
  const recordings = readdirSync(join(store.directory, "recordings"));
  const files = recordings.flatMap((id) =>
    tryReaddir(store.directoryOf(id)).map(({ name }) => `recordings/${id}/${name}`),
  );
  const links = files.filter((file) => hasInode(store, file, stats));
  for (const file of links) detachLink(workspace, file);
  return links.length;
}

/** Whether a whole file in the store is the very file that the workspace has. */
export function isLinkTo({ store }: Workspace, file: string, stats: BigIntStats): boolean {
  return stats.nlink > 1n && hasInode(store, file, stats);
}

function hasInode(store: Store, file: string, stats: BigIntStats): boolean {
  const kept = lstatSync(wholeFileOf(store, file), { bigint: true, throwIfNoEntry: false });
  return kept?.ino === stats.ino && kept.dev === stats.dev;
}

/**
 * Whether a linked original should move into the encrypted chunks, because it may hold a secret, or share chunks with
 * its successor.
 */
export function isWorthSealing(workspace: Workspace, path: string, before: Entry, after: Entry | undefined): boolean {
  if (gitFileOf(path)?.role === "object") return false;
  if (workspace.isSensitive(path)) return true;
  return !isGenerated(path) && before.size <= (after ? MAX_CHUNKED_BYTES : MAX_SECRET_FILE_BYTES);
}

export function deleteWholeFiles({ store }: Workspace, files: Iterable<string>): void {
  for (const file of files) rmSync(wholeFileOf(store, file), { force: true });
}
