// Making, moving and copying whole Sessions. Each takes effect by one rename, so a crash leaves a Session
// whole, in one place or the other.
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import type { SessionForked } from "../../proto/gen/qi/v1/events.ts";
import type { ShelveRequestPlace } from "../../proto/gen/qi/v1/kernel.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { explain } from "../../proto/runtime/connect.ts";
import { syncDirectory } from "../../proto/runtime/disk.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { PROJECT_CACHES, projectDirectory, sessionDirectory, statePath } from "../../proto/runtime/paths.ts";
import type { Session } from "../session.ts";
import { EventLog } from "./log.ts";
import { SecretList } from "./secret-list.ts";

export const SHELVES = ["sessions", "archives"] as const;

export function shelve(home: string, ref: SessionRef, from: ShelveRequestPlace, to: ShelveRequestPlace): void {
  move(sessionDirectory(home, ref, from), to === "trash" ? inTrash(home) : sessionDirectory(home, ref, to));
}

/** Made in place, a log that a crash cut off before its first byte would look like one that was emptied. */
export function establish(home: string, ref: SessionRef): void {
  const directory = sessionDirectory(home, ref);
  if (existsSync(directory)) return;
  try {
    const draft = newDraft(home);
    new EventLog(join(draft, "events.db")).close();
    move(draft, directory);
  } catch (error) {
    throw new Refusal(
      `A new Session cannot be stored: ${explain(error)}. Check that ${home} has room and is writable.`,
    );
  }
}

export function fork(home: string, source: Session, end: { run: string; seq: number }, id: string): SessionRef {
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

/** What can be made again: a project's cache and layer, and its Sessions' /tmp. */
export function discardCaches(home: string, project: string): void {
  const root = projectDirectory(home, project);
  const sessions = SHELVES.flatMap((shelf) => directories(join(root, shelf)).map((id) => join(root, shelf, id, "tmp")));
  for (const path of [...PROJECT_CACHES.map((name) => join(root, name)), ...sessions])
    if (existsSync(path)) move(path, inTrash(home));
}

export function directories(parent: string): string[] {
  if (!existsSync(parent)) return [];
  return readdirSync(parent, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
}

/** Half a Session is trash. It has a directory of its own, which emptying the trash leaves alone. */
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
