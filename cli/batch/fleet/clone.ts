// A task's throwaway clone, and the patch of what was done to it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { readAtMost } from "../../client/read-limited.ts";
import { gitEnvironment } from "../../settings/git.ts";
import type { Environment } from "../../supervisor/home.ts";
import type { RepositoryTask } from "./protocol.ts";
import { MAX_FILE_BYTES } from "./temporal-client.ts";

const GIT_TIMEOUT_MS = 30 * 60_000;
const SETTINGS = ["user.name=qi", "user.email=fleet@qi.invalid", "remote.origin.pushurl=/dev/null"];
const SUBMODULE_MODE = "160000";

interface GitOptions {
  cwd: string;
  env: Environment;
  signal?: AbortSignal;
}

export interface Clone {
  workspace: string;
  commit: string;
  /** Throws if the patch is too large, or holds one of the secrets. */
  patch(secrets: readonly Fingerprint[]): Promise<{ patch: Buffer; changed: number }>;
}

/** Clones the task's repository into the folder `workspace` of `directory`, which must be empty. */
export async function cloneRepository(
  { repo, ref }: RepositoryTask,
  directory: string,
  environment: Environment,
  signal: AbortSignal,
): Promise<Clone> {
  const workspace = join(directory, "workspace");
  const pristine = join(directory, "pristine.git");
  const env = { ...gitEnvironment(environment), GIT_TERMINAL_PROMPT: "0" };
  // A local clone would share its files with the source, hence --no-local.
  const flags = ["--quiet", "--no-local", "--no-checkout", "--template=", "--origin=origin"];
  const settings = SETTINGS.map((setting) => `--config=${setting}`);
  await runGit(["clone", ...flags, ...settings, "--", repo, workspace], { cwd: directory, env, signal });
  const commit = await resolveCommit(ref, { cwd: workspace, env, signal });
  signal.throwIfAborted();
  if (!commit) throw new Refusal(`${repo} has no commit, tag or branch ${ref ?? "HEAD"}. Name one that it has as ref.`);
  // The checkout ignores the worker's own filters and line endings, so that the files match the commit exactly.
  const bareEnvironment = { PATH: environment.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  await runGit(["checkout", "--quiet", "-B", "qi", commit], { cwd: workspace, env: bareEnvironment, signal });
  // Commands can write to the clone's own repository, so git is never run on that again.
  await cp(join(workspace, ".git"), pristine, { recursive: true });
  return { workspace, commit, patch: (secrets) => createPatch(workspace, pristine, commit, bareEnvironment, secrets) };
}

/** Tries `ref` as it is, then as a branch of the origin, and then fetches it. Returns an empty text if all fail. */
async function resolveCommit(ref: string | undefined, options: GitOptions): Promise<string> {
  const run = (...args: string[]): Promise<Buffer> => runGit(["-c", "core.hooksPath=/dev/null", ...args], options);
  const find = (name: string): Promise<string> =>
    run("rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`).then(
      (output) => output.toString().trim(),
      () => "",
    );
  if (!ref) return find("HEAD");
  const known = (await find(ref)) || (await find(`origin/${ref}`));
  if (known) return known;
  return run("fetch", "--quiet", "--", "origin", ref).then(
    () => find("FETCH_HEAD"),
    () => "",
  );
}

/** Unlike `git add`, these commands start nothing in a repository that the Run has made inside the workspace. */
async function createPatch(
  cwd: string,
  pristine: string,
  commit: string,
  bareEnvironment: Environment,
  secrets: readonly Fingerprint[],
): ReturnType<Clone["patch"]> {
  const env = { ...bareEnvironment, GIT_DIR: pristine, GIT_WORK_TREE: cwd };
  const run = (args: string[], input?: Buffer): Promise<Buffer> => runGit(args, { cwd, env }, input);
  // As Latin-1, a name in any encoding comes back unchanged.
  const list = async (...args: string[]): Promise<string[]> => {
    const output = await run([...args, "-z"]);
    return output.toString("latin1").split("\0").slice(0, -1);
  };
  const updateIndex = (flags: string[], paths: string[]): Promise<Buffer> => {
    const input = Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1");
    return run(["update-index", ...flags, "-z", "--stdin"], input);
  };

  const entries = (await list("ls-files", "--stage")).filter((entry) => !entry.startsWith(`${SUBMODULE_MODE} `));
  const tracked = entries.map((entry) => entry.slice(entry.indexOf("\t") + 1));
  const deleted = new Set(await list("diff-files", "--ignore-submodules", "--name-only", "--diff-filter=D"));
  await updateIndex(["--force-remove"], [...deleted]);
  const added = (await list("ls-files", "--others", "--exclude-standard")).filter((path) => !path.endsWith("/"));
  const remaining = tracked.filter((path) => !deleted.has(path));
  await updateIndex(["--add", "--remove", "--replace"], [...remaining, ...added]);

  const diff = ["diff-index", "--cached", commit];
  const patch = await run([...diff, "--patch", "--binary", "--find-renames"]);
  // A binary patch has the whole file in compressed form, so the search for secrets needs the whole file as text.
  const legible = patch.includes("GIT binary patch") ? await run([...diff, "--text", "--unified=999999999"]) : patch;
  if (holdsSecret(legible, secrets)) throw new Refusal("The patch holds one of the worker's keys, so it is not sent.");
  const changedPaths = await list(...diff, "--name-only");
  return { patch, changed: changedPaths.length };
}

/** Git runs in a process group of its own, so that the Ctrl-C which drains a worker does not end it. */
async function runGit(args: string[], options: GitOptions, input?: Buffer): Promise<Buffer> {
  const child = spawn("git", args, { ...options, detached: true, timeout: GIT_TIMEOUT_MS });
  child.stdin.on("error", () => {}).end(input);
  const [output, errorText, [code]] = await Promise.all([
    readAtMost(child.stdout, MAX_FILE_BYTES, `The patch is over ${MAX_FILE_BYTES} bytes, so it is not sent.`),
    text(child.stderr),
    once(child, "close"),
  ]);
  if (code === 0) return output;
  const withoutLogins = errorText.trim().replace(/(?<=:\/\/)[^/\s]*@/g, "");
  throw new Refusal(`git: ${withoutLogins || "it was stopped, or took too long"}`);
}
