// Makes, moves and copies the directories of Sessions. Each takes effect by one rename, so a crash leaves a Session
// whole, in one place or the other.
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { SessionForked } from "../../proto/gen/qi/v1/events.ts";
import type { MoveSessionRequestPlace } from "../../proto/gen/qi/v1/kernel.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { errorMessage } from "../../proto/rpc/errors.ts";
import { syncDirectory } from "../../proto/sys/disk.ts";
import { PROJECT_CACHES, projectDirectory, sessionDirectory, statePath } from "../../proto/sys/paths.ts";
import { EventLog } from "./log.ts";
import { SecretList } from "./secret-list.ts";

interface ForkSource {
  ref: SessionRef;
  directory: string;
  log: EventLog;
  secrets: SecretList;
}

export const SESSION_FOLDERS = ["sessions", "archives"] as const;

export function moveSessionDirectory(
  home: string,
  ref: SessionRef,
  from: MoveSessionRequestPlace,
  to: MoveSessionRequestPlace,
): void {
  move(sessionDirectory(home, ref, from), to === "trash" ? inTrash(home) : sessionDirectory(home, ref, to));
}

/**
 * The log is created in a temporary directory and then renamed. Otherwise a crash could leave an empty file, which
 * would look like a damaged log.
 */
export function createSessionDirectory(home: string, ref: SessionRef): void {
  const directory = sessionDirectory(home, ref);
  if (existsSync(directory)) return;
  try {
    const draft = newDraft(home);
    new EventLog(join(draft, "events.db")).close();
    move(draft, directory);
  } catch (error) {
    throw refusal("sessionNotStored", { cause: errorMessage(error), home });
  }
}

export function forkSessionDirectory(
  home: string,
  source: ForkSource,
  end: { run: string; seq: number },
  id: string,
): SessionRef {
  const draft = newDraft(home);
  const log = new EventLog(join(draft, "events.db"));
  for (let seq = 0; seq < end.seq; ) {
    const page = source.log.page(seq).slice(0, end.seq - seq);
    log.append(page);
    seq += page.length;
  }
  const value: SessionForked = { from: source.ref.id, run: end.run };
  log.append([{ seq: end.seq + 1, timeMs: Date.now(), body: { $case: "sessionForked", value } }]);
  log.close();
  for (const name of ["artifacts", "memory"].filter((each) => existsSync(join(source.directory, each))))
    cpSync(join(source.directory, name), join(draft, name), { recursive: true });
  new SecretList(draft).add(source.secrets.known);
  const ref = { project: source.ref.project, id };
  move(draft, sessionDirectory(home, ref));
  return ref;
}

/** Discards what can be made again: a project's cache and layer, and its Sessions' /tmp. */
export function discardCaches(home: string, project: string): void {
  const root = projectDirectory(home, project);
  const sessions = SESSION_FOLDERS.flatMap((folder) =>
    listDirectories(join(root, folder)).map((id) => join(root, folder, id, "tmp")),
  );
  for (const path of [...PROJECT_CACHES.map((name) => join(root, name)), ...sessions])
    if (existsSync(path)) move(path, inTrash(home));
}

export function listDirectories(parent: string): string[] {
  if (!existsSync(parent)) return [];
  return readdirSync(parent, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
}

/** Returns the path at which a new Session is put together. What a crash left there goes to the trash. */
function newDraft(home: string): string {
  const draft = statePath(home, "draft");
  if (existsSync(draft)) move(draft, inTrash(home));
  return draft;
}

function inTrash(home: string): string {
  return statePath(home, "trash", randomUUID());
}

function move(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true, mode: 0o700 });
  renameSync(from, to);
  for (const path of [to, from]) syncDirectory(dirname(path));
}
