// Where Qi keeps things: the layout of its home, and the directory of its sockets.
import { randomBytes } from "node:crypto";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import type { SessionRef } from "../gen/qi/v1/types.ts";
import { Refusal } from "./errors.ts";
import { sha256 } from "./hash.ts";
import { platform } from "./platform.ts";

export const SERVICES = ["kernel", "broker", "executor", "journal", "model-gateway"] as const;
export type ServiceName = (typeof SERVICES)[number];
export type ProcessName = ServiceName | "supervisor";

/**
 * The sockets are not under the home, because a socket's path is limited to about 100 bytes. They are not under TMPDIR,
 * because every terminal must arrive at the same place.
 */
export function socketDirectory(home: string): string {
  return `${platform.tmp}/qi-${process.getuid?.()}-${sha256(home).slice(0, 16)}`;
}

export function socketPath(home: string, name: ProcessName): string {
  return join(socketDirectory(home), `${name}.sock`);
}

export function statePath(home: string, ...parts: string[]): string {
  return join(home, "state", ...parts);
}

export function logPath(home: string, name: ProcessName): string {
  return statePath(home, "logs", `${name}.log`);
}

export function newSessionId(): string {
  return randomBytes(6).toString("hex");
}

/** Names a workspace's directory in the home. People can read the first part, and the hash makes it unique. */
export function projectName(workspace: string): string {
  const safeName = basename(workspace).replace(/[^\p{L}\p{N}_-]/gu, "_");
  const shortName = [...safeName].slice(0, 40).join("") || "root";
  return `${shortName}-${sha256(workspace).slice(0, 12)}`;
}

export function projectDirectory(home: string, project: string): string {
  return join(home, "projects", checkId(project));
}

/** The store of what Runs changed, from which they are shown and undone. */
export function changesDirectory(home: string): string {
  return join(home, "changes");
}

/**
 * These parts of a project's directory can be made again. `results` has the known results of checks. Qi 0.1.0 left
 * `snapshots` there.
 */
export const PROJECT_CACHES: readonly string[] = ["cache", "layer", "results", "snapshots"];

/** `folder` is the part of the project's directory to look in, since an archived Session lies in another. */
export function sessionDirectory(home: string, session: SessionRef, folder = "sessions"): string {
  return join(projectDirectory(home, session.project), folder, checkId(session.id));
}

/** What a Session's commands have as /tmp. */
export function sessionTmp(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "tmp");
}

/** The files of a Session's worktree. What else belongs to it lies beside them. */
export function worktreePath(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "worktree", "files");
}

/** Whether the path is the directory or lies below it. Both must be absolute and normalized. */
export function isWithin(directory: string, path: string): boolean {
  if (!path.startsWith(directory)) return false;
  return path.length === directory.length || directory === "/" || path[directory.length] === "/";
}

/** Refuses a directory that is, holds or lies in one of Qi's private directories. `what` names it in the message. */
export function refusePrivateOverlap(home: string, directory: string, what = "The workspace"): void {
  const own = findPrivateOverlap(home, directory);
  if (own === undefined) return;
  throw new Refusal(
    `${what} ${directory} overlaps Qi's private ${own}, where tools must not reach. ` +
      "Name a project's own directory, or set QI_HOME to a place outside it.",
  );
}

/** Returns the private directory of Qi's that holds this directory or lies in it, if there is one. */
export function findPrivateOverlap(home: string, directory: string): string | undefined {
  return privateDirectories(home).find((own) => isWithin(directory, own) || isWithin(own, directory));
}

/** Returns the id, once it is known to be safe as one part of a path. */
function checkId(name: string): string {
  if (!/^[\p{L}\p{N}_-]{1,64}$/u.test(name)) throw new Refusal(`${JSON.stringify(name)} is not a valid id.`);
  return name;
}

/** The directories that no tool may reach. */
export function privateDirectories(home: string): string[] {
  return [home, socketDirectory(home)];
}

/** Expands a leading `~` to the user's home directory, which is not Qi's home. */
export function expandHome(path: string, { HOME }: { HOME?: string }): string {
  return path.replace(/^~(?=\/|$)/, () => HOME ?? homedir());
}
