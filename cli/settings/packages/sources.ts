// Fetching a package with the user's own npm or git, so that their registries and logins hold. Nothing of it is run.
import { execFile } from "node:child_process";
import { createReadStream, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf, messageOf, Refusal } from "../../../proto/sys/errors.ts";
import type { Environment } from "../../supervisor/home.ts";
import { gitEnvironment, hasLogin, isRemote } from "../git.ts";
import type { Source } from "./lock.ts";
import { MANIFEST } from "./manifest.ts";
import { fromDirectory, fromTar, type Tree } from "./tree.ts";

const FETCH_MS = 600_000;
const MAX_SAID_CHARS = 600;
const NPM = /^((?:@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*+| -]*))?$/i;
const USAGE = "Give npm:NAME@VERSION, git:URL#COMMIT or local:PATH.";
/** So that the files are the commit's own bytes, whatever the repository or the user has set. */
const AS_STORED = "* -export-ignore -export-subst -text -eol -crlf -filter -ident -working-tree-encoding\n";

export type PackageRequest = Pick<Source, "type" | "specifier">;

export interface FetchOptions {
  /** An empty directory. */
  staging: string;
  /** What a lock's paths are relative to. */
  base: string;
  environment: Environment;
  signal: AbortSignal;
}

export interface FetchedPackage extends Pick<Source, "resolved" | "integrity"> {
  tree: Tree;
}

/** A path is kept relative to `base` if it is given, for a lock that others share. */
export function parseSource(text: string, base?: string): PackageRequest {
  const [, type, given = ""] = /^(npm|git|local):(.+)$/is.exec(text.trim()) ?? [];
  const kept = (path: string): string => (base ? relative(base, resolve(path)) || "." : resolve(path));
  if (!type) throw new Refusal(`${text} is not a package's source. ${USAGE}`);
  if (/^npm$/i.test(type)) return { type: "npm", specifier: given };
  if (/^local$/i.test(type)) return { type: "local", specifier: kept(given) };
  const [url = "", ...ref] = given.replace(/^\/\//, "git://").split("#");
  if (hasLogin(url))
    throw new Refusal(
      "The URL has a login in it, which the lock would keep. Leave it out, and use git's credential helper.",
    );
  return { type: "git", specifier: [existsSync(url) ? kept(url) : url, ...ref].join("#") };
}

export function fetchPackage({ type, specifier }: PackageRequest, fetching: FetchOptions): Promise<FetchedPackage> {
  return { npm: fromNpm, git: fromGit, local: fromLocal }[type](specifier, fetching);
}

async function fromLocal(specifier: string, { base }: FetchOptions): Promise<FetchedPackage> {
  const directory = resolve(base, specifier);
  if (!existsSync(join(directory, MANIFEST)))
    throw new Refusal(`${directory} has no ${MANIFEST}. Name a package's folder.`);
  return { tree: fromDirectory(directory), resolved: specifier };
}

/** npm holds the archive to the registry's own hash of it. */
async function fromNpm(specifier: string, fetching: FetchOptions): Promise<FetchedPackage> {
  const { staging } = fetching;
  const [, name, range = "latest"] = NPM.exec(specifier) ?? [];
  if (!name || /\.(tgz|tar|gz)$/i.test(range))
    throw new Refusal(`npm:${specifier} is not a name and a version. ${USAGE}`);
  const flags = [
    "--ignore-scripts",
    "--json",
    "--prefix",
    staging,
    "--fetch-retries=1",
    "--fetch-retry-mintimeout=500",
    "--no-update-notifier",
  ];
  // A list up to npm 11, and from 12 an object by name.
  const packed = JSON.parse(await tool("npm", ["pack", ...flags, "--", `${name}@${range}`], fetching));
  const [{ filename, version, integrity }] = Object.values(packed) as [
    Record<"filename" | "version" | "integrity", string>,
  ];
  return {
    tree: await fromTar(createReadStream(join(staging, basename(filename)))),
    resolved: `${name}@${version}`,
    integrity,
  };
}

async function fromGit(specifier: string, fetching: FetchOptions): Promise<FetchedPackage> {
  const { staging, base, environment } = fetching;
  const [url = "", ref = "HEAD"] = specifier.split("#");
  const git = (...args: string[]): Promise<string> =>
    tool("git", ["-c", "core.hooksPath=/dev/null", "--git-dir=clone", ...args], {
      ...fetching,
      environment: gitEnvironment(environment),
    });
  await git("clone", "--bare", "--quiet", "--template=", "--", isRemote(url) ? url : resolve(base, url), "clone");
  const commit = await git("rev-parse", "--verify", "--quiet", "--end-of-options", `${ref}^{commit}`).catch(() => "");
  // A branch can be named like a commit.
  if (!commit || (/^[0-9a-f]{7,}$/i.test(ref) && !commit.startsWith(ref.toLowerCase())))
    throw new Refusal(`${url} has no commit, tag or branch ${ref}. Name one that it has, after the #.`);
  mkdirSync(join(staging, "clone/info"), { recursive: true });
  writeFileSync(join(staging, "clone/info/attributes"), AS_STORED);
  await git("-c", "tar.umask=022", "archive", "--format=tar", "--prefix=package/", "--output=package.tar", commit);
  return { tree: await fromTar(createReadStream(join(staging, "package.tar"))), resolved: `${url}#${commit}` };
}

async function tool(
  program: string,
  args: string[],
  { staging: cwd, environment: env, signal }: FetchOptions,
): Promise<string> {
  try {
    return (
      await promisify(execFile)(program, args, { cwd, env, signal, timeout: FETCH_MS, maxBuffer: 2 ** 26 })
    ).stdout.trim();
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new Refusal(`This source needs ${program}. Install that.`);
    const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
    throw new Error(`${program} could not fetch the package:\n${said.slice(0, MAX_SAID_CHARS)}`);
  }
}
