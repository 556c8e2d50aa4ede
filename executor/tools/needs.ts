// What a `shell` call can ask for beyond its sandbox, as resources for the broker to judge.
import { resolve } from "node:path";
import * as z from "zod";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Resource } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { checkApart, isWithin } from "../../proto/sys/paths.ts";
import { ToolFailure } from "../base/results.ts";
import { fileResource, locate, notFound, realPath, type Target } from "../files/paths.ts";
import { look } from "../files/places.ts";
import { isSystemPath } from "../sandbox/view/system.ts";
import { SystemText } from "./tool.ts";

const MAX_NEEDS = 16;
const List = z.array(SystemText.min(1)).max(MAX_NEEDS).optional();

export interface Needs {
  reason: string;
  hosts?: string[];
  read?: string[];
  write?: string[];
  sockets?: string[];
  unsandboxed?: boolean;
}

export const Needs: z.ZodType<Needs> = z.strictObject({
  reason: z.string().trim().min(1).max(1000),
  hosts: List,
  read: List,
  write: List,
  sockets: List,
  unsandboxed: z.boolean().optional(),
});

/** In the sandbox git would rename the branch, and then fail to write its settings. */
const RENAMES_BRANCH = /(^|[;&|\n])\s*git branch\s+(-\w*[mM]\b|--move\b)/;
const LEAVES_REPOSITORY = /\b(cd|pushd)\s|\bgit (init|clone)\b/;
/** A here-document or a quoted string, whose lines are not commands. */
const TEXT = /<<-?\s*["'\\]?(\w+).*?\n\s*\1$|'[^']*'|"(?:[^"\\]|\\.)*"/gms;
const RUNS_MORE = /[;&|\n`]|[$<>]\(/;

/** The needs of a command that is known to work only in part inside a sandbox. */
export function evidentNeeds(line: string, { sandbox }: Scope): Needs | undefined {
  if (sandbox === "host" || !line.includes("git branch")) return undefined;
  const commands = line.replace(TEXT, "text");
  if (!RENAMES_BRANCH.test(commands) || LEAVES_REPOSITORY.test(commands)) return undefined;
  if (RUNS_MORE.test(line.trim()))
    throw invalid(
      "Renaming a branch has to run outside the sandbox. Run git branch -m alone, as a command of its own.",
    );
  return { reason: "Renaming a branch writes git's configuration.", unsandboxed: true };
}

export function resourcesFor(needs: Needs, scope: Scope): Resource[] {
  const { hosts = [], read = [], write = [], sockets = [], unsandboxed } = needs;
  if (unsandboxed) return [Resource.create({ kind: "machine", name: "outside the sandbox", requested: true })];
  if (scope.sandbox === "host") return [];
  const all = [
    ...hosts.map(hostResource),
    ...read.flatMap((path) => readResource(locate(scope, path))),
    ...write.flatMap((path) => directoryResource(path, scope)),
    ...sockets.map((path) => socketResource(path, scope)),
  ];
  return all.map((resource) => ({ ...resource, requested: true }));
}

function hostResource(host: string): Resource {
  const url = URL.parse(/^https?:\/\//.test(host) ? host : `https://${host}`);
  if (!url || !/^[\w.:[\]-]+$/.test(url.host))
    throw invalid(`needs.hosts: ${host} is not a host, such as example.com or localhost:5432.`);
  return Resource.create({ kind: "host", name: url.origin, capability: "network" });
}

function readResource(target: Target): Resource[] {
  if (!look(target.real)) throw notFound(target.shown);
  if (isSystemPath(target.real) && !target.sensitive) return [];
  // The person is asked about this very path, so a yes must not open the directory around it.
  return [{ ...fileResource({ ...target, mount: target.mount && target.real }), capability: "read" }];
}

function directoryResource(path: string, scope: Scope): Resource[] {
  const { workspace, home } = scope;
  const { real, shown, area } = locate(scope, path);
  if (isWithin(workspace, real) || area === "temporary") return [];
  if (look(real)?.isDirectory() === false)
    throw invalid(`needs.write: ${shown} is not a directory. Name the one that holds it.`);
  refuseQisOwn(home, real, "needs.write:");
  if (!look(real) && !path.endsWith("/"))
    throw invalid(
      `needs.write: ${shown} does not exist. For a file, name its directory. For a new directory, end with /.`,
    );
  return [Resource.create({ kind: "directory", name: real, capability: "write" })];
}

function socketResource(path: string, { origin, home }: Scope): Resource {
  const real = realPath(resolve(origin, path.replace(/^unix:\/\//, "")));
  if (!look(real)?.isSocket()) throw invalid(`needs.sockets: ${path} is not a Unix socket on this machine.`);
  refuseQisOwn(home, real, "needs.sockets:");
  return Resource.create({ kind: "socket", name: real });
}

function refuseQisOwn(home: string, real: string, what: string): void {
  try {
    checkApart(home, real, what);
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

function invalid(message: string): ToolFailure {
  return new ToolFailure("INVALID_ARGUMENTS", message);
}
