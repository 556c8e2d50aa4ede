// Fetches an extension package with the user's own npm or git, so that their registries and credentials work. No code
// from the package is run.
import { execFile } from "node:child_process";
import { createReadStream, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf, messageOf, Refusal } from "../../../proto/sys/errors.ts";
import type { Environment } from "../../supervisor/home.ts";
import { gitEnvironment, hasCredentials, isRemote } from "../git.ts";
import type { Source } from "./lock.ts";
import { MANIFEST } from "./manifest.ts";
import { readDirectoryTree, readTarTree, type Tree } from "./tree.ts";

const FETCH_TIMEOUT_MS = 600_000;
const MAX_REASON_CHARS = 600;
const NPM_SPECIFIER = /^((?:@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*+| -]*))?$/i;
const USAGE = "Give npm:NAME@VERSION, git:URL#COMMIT or local:PATH.";
/**
 * These git attributes make `git archive` output the committed bytes unchanged, whatever the repository or the user has
 * configured.
 */
const VERBATIM_ATTRIBUTES = "* -export-ignore -export-subst -text -eol -crlf -filter -ident -working-tree-encoding\n";

export type PackageRequest = Pick<Source, "type" | "specifier">;

export interface FetchOptions {
  /** The package is fetched into this empty directory. */
  staging: string;
  /** Paths in the lock file are relative to this directory. */
  base: string;
  environment: Environment;
  signal: AbortSignal;
}

export interface FetchedPackage extends Pick<Source, "resolved" | "integrity"> {
  tree: Tree;
}

/**
 * Parses `npm:…`, `git:…` or `local:…`. With `base`, paths are made relative to it, so that the lock file can be
 * shared.
 */
export function parseSource(text: string, base?: string): PackageRequest {
  const [, type, given = ""] = /^(npm|git|local):(.+)$/is.exec(text.trim()) ?? [];
  const toStoredPath = (path: string): string => {
    if (!base) return resolve(path);
    return relative(base, resolve(path)) || ".";
  };
  if (!type) throw new Refusal(`${text} is not a package's source. ${USAGE}`);
  if (/^npm$/i.test(type)) return { type: "npm", specifier: given };
  if (/^local$/i.test(type)) return { type: "local", specifier: toStoredPath(given) };
  // In `git://host/path` the type prefix is also the URL's scheme, so it is put back.
  const [url = "", ...ref] = given.replace(/^\/\//, "git://").split("#");
  if (hasCredentials(url))
    throw new Refusal(
      "The URL has a login in it, which the lock would keep. Leave it out, and use git's credential helper.",
    );
  return { type: "git", specifier: [existsSync(url) ? toStoredPath(url) : url, ...ref].join("#") };
}

export function fetchPackage({ type, specifier }: PackageRequest, options: FetchOptions): Promise<FetchedPackage> {
  switch (type) {
    case "npm":
      return fetchFromNpm(specifier, options);
    case "git":
      return fetchFromGit(specifier, options);
    case "local":
      return fetchFromFolder(specifier, options);
  }
}

async function fetchFromFolder(specifier: string, { base }: FetchOptions): Promise<FetchedPackage> {
  const directory = resolve(base, specifier);
  if (!existsSync(join(directory, MANIFEST)))
    throw new Refusal(`${directory} has no ${MANIFEST}. Name a package's folder.`);
  return { tree: readDirectoryTree(directory), resolved: specifier };
}

/** npm checks the archive against the registry's own hash of it. */
async function fetchFromNpm(specifier: string, options: FetchOptions): Promise<FetchedPackage> {
  const { staging } = options;
  const [, name, range = "latest"] = NPM_SPECIFIER.exec(specifier) ?? [];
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
  // Up to version 11 npm prints an array, and from 12 an object keyed by name. `Object.values` handles both.
  const packed = JSON.parse(await runProgram("npm", ["pack", ...flags, "--", `${name}@${range}`], options));
  const [{ filename, version, integrity }] = Object.values(packed) as [
    Record<"filename" | "version" | "integrity", string>,
  ];
  return {
    tree: await readTarTree(createReadStream(join(staging, basename(filename)))),
    resolved: `${name}@${version}`,
    integrity,
  };
}

async function fetchFromGit(specifier: string, options: FetchOptions): Promise<FetchedPackage> {
  const { staging, base, environment } = options;
  const [url = "", ref = "HEAD"] = specifier.split("#");
  const git = (...args: string[]): Promise<string> =>
    runProgram("git", ["-c", "core.hooksPath=/dev/null", "--git-dir=clone", ...args], {
      ...options,
      environment: gitEnvironment(environment),
    });
  await git("clone", "--bare", "--quiet", "--template=", "--", isRemote(url) ? url : resolve(base, url), "clone");
  const commit = await git("rev-parse", "--verify", "--quiet", "--end-of-options", `${ref}^{commit}`).catch(() => "");
  // A branch whose name looks like a commit hash must not be mistaken for that commit.
  const isOtherCommit = /^[0-9a-f]{7,}$/i.test(ref) && !commit.startsWith(ref.toLowerCase());
  if (!commit || isOtherCommit)
    throw new Refusal(`${url} has no commit, tag or branch ${ref}. Name one that it has, after the #.`);
  mkdirSync(join(staging, "clone/info"), { recursive: true });
  writeFileSync(join(staging, "clone/info/attributes"), VERBATIM_ATTRIBUTES);
  await git("-c", "tar.umask=022", "archive", "--format=tar", "--prefix=package/", "--output=package.tar", commit);
  return { tree: await readTarTree(createReadStream(join(staging, "package.tar"))), resolved: `${url}#${commit}` };
}

async function runProgram(
  program: string,
  args: string[],
  { staging: cwd, environment: env, signal }: FetchOptions,
): Promise<string> {
  try {
    const execOptions = { cwd, env, signal, timeout: FETCH_TIMEOUT_MS, maxBuffer: 2 ** 26 };
    const { stdout } = await promisify(execFile)(program, args, execOptions);
    return stdout.trim();
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new Refusal(`This source needs ${program}. Install that.`);
    const reason = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
    throw new Error(`${program} could not fetch the package:\n${reason.slice(0, MAX_REASON_CHARS)}`);
  }
}
