import { randomBytes } from "node:crypto";
import { basename, join } from "node:path";
import type { SessionRef } from "../gen/qi/v1/types.ts";
import { Refusal } from "./errors.ts";
import { sha256 } from "./hash.ts";

export const SERVICES = ["kernel", "broker", "executor", "journal", "model-gateway"] as const;
export type ServiceName = (typeof SERVICES)[number];
export type ProcessName = ServiceName | "supervisor";

/**
 * Not under the home, because a socket's path ends at about 100 bytes, and not under TMPDIR,
 * because every terminal must arrive at the same place.
 */
export function socketDirectory(home: string): string {
  return `/tmp/qi-${process.getuid?.()}-${sha256(home).slice(0, 16)}`;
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

export function projectName(workspace: string): string {
  const name = basename(workspace).replace(/[^\p{L}\p{N}_-]/gu, "_");
  return `${[...name].slice(0, 40).join("") || "root"}-${sha256(workspace).slice(0, 12)}`;
}

export function projectDirectory(home: string, project: string): string {
  return join(home, "projects", segment(project));
}

/** The store of what Runs changed, from which they are shown and undone. */
export function changesDirectory(home: string): string {
  return join(home, "changes");
}

/** What can be made again, in a project's directory. Qi 0.1.0 left `snapshots` there. */
export const PROJECT_CACHES: readonly string[] = ["cache", "layer", "snapshots"];

export function sessionDirectory(home: string, session: SessionRef, shelf = "sessions"): string {
  return join(projectDirectory(home, session.project), shelf, segment(session.id));
}

/** What a Session's commands have as /tmp. */
export function sessionTmp(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "tmp");
}

/** The files of a Session's worktree. What else belongs to it lies beside them. */
export function worktreePath(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "worktree", "files");
}

export function isWithin(directory: string, path: string): boolean {
  if (!path.startsWith(directory)) return false;
  return path.length === directory.length || directory === "/" || path[directory.length] === "/";
}

export function checkApart(home: string, directory: string, what = "The workspace"): void {
  for (const own of privateDirectories(home)) {
    if (isWithin(directory, own) || isWithin(own, directory)) {
      throw new Refusal(
        `${what} ${directory} overlaps Qi's private ${own}, where tools must not reach. ` +
          "Name a project's own directory, or set QI_HOME to a place outside it.",
      );
    }
  }
}

function segment(name: string): string {
  if (!/^[\p{L}\p{N}_-]{1,64}$/u.test(name)) throw new Refusal(`${JSON.stringify(name)} is not a valid id.`);
  return name;
}

/** The directories that no tool may reach. */
export function privateDirectories(home: string): string[] {
  return [home, socketDirectory(home)];
}
