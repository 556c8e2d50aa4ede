// Clones a fleet task's repository into a temporary folder, and later creates a patch of the Run's changes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ONLY_QI_PUSHES } from "../../../proto/domain/push-guard.ts";
import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { readAtMost } from "../../client/read-limited.ts";
import { gitEnvironment } from "../../settings/git.ts";
import type { Environment } from "../../supervisor/home.ts";
import type { RepositoryTask } from "./protocol.ts";
import { MAX_FILE_BYTES } from "./temporal-client.ts";

const GIT_TIMEOUT_MS = 30 * 60_000;
const CLONE_CONFIG = ["user.name=qi", "user.email=fleet@qi.invalid", `remote.origin.pushurl=${ONLY_QI_PUSHES}`];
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
  { repo, ref, delivery }: RepositoryTask,
  directory: string,
  environment: Environment,
  signal: AbortSignal,
): Promise<Clone> {
  const workspace = join(directory, "workspace");
  const pristineGitDir = join(directory, "pristine.git");
  const env = { ...gitEnvironment(environment), GIT_TERMINAL_PROMPT: "0" };
  // Without --no-local, git would hard-link the objects of a repository on this machine.
  const flags = ["--quiet", "--no-local", "--no-checkout", "--template=", "--origin=origin"];
  const configFlags = CLONE_CONFIG.map((setting) => `--config=${setting}`);
  await runGit(["clone", ...flags, ...configFlags, "--", repo, workspace], { cwd: directory, env, signal });
  const commit = await resolveCommit(ref, { cwd: workspace, env, signal });
  signal.throwIfAborted();
  if (!commit) throw new Refusal(`${repo} has no commit, tag or branch ${ref ?? "HEAD"}. Name one that it has as ref.`);
  // The checkout ignores the worker's git config (filters, line endings), so that the files match the commit exactly.
  const minimalEnvironment = { PATH: environment.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const inClone = { cwd: workspace, env: minimalEnvironment, signal };
  const head = delivery ? await chooseHeadToDeliverFrom(repo, ref, delivery.branch, inClone) : ["-B", "qi"];
  await runGit(["checkout", "--quiet", ...head, commit], inClone);
  // The Run's commands can write to the clone's .git and plant hooks or config. So later git commands use this copy
  // instead.
  await cp(join(workspace, ".git"), pristineGitDir, { recursive: true });
  return {
    workspace,
    commit,
    patch: (secrets) => createPatch(workspace, pristineGitDir, commit, minimalEnvironment, secrets),
  };
}

/**
 * Returns the flags for the checkout. A pull request targets the branch that is checked out, so that branch is named
 * `ref` if the repository has one of that name.
 */
async function chooseHeadToDeliverFrom(
  repo: string,
  ref: string | undefined,
  branch: string,
  options: GitOptions,
): Promise<string[]> {
  const listed = await runGit(["for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin"], options);
  const branches = listed.toString().split("\n");
  // This keeps a task from adding to someone else's branch, and from pushing again if it is submitted anew after
  // Temporal's record of it has expired.
  if (branches.includes(branch))
    throw new Refusal(
      `${repo} already has the branch ${branch}, and a task pushes only a new one. Delete it, or give the task another branch.`,
    );
  return ref && ref !== "HEAD" && branches.includes(ref) ? ["-B", ref] : ["--detach"];
}

/** Resolves `ref` locally, then as a branch of origin, and then by fetching it. Returns "" if all three fail. */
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

/**
 * Stages the workspace with plumbing commands, and diffs it against `commit`. `git add` is avoided because it could run
 * commands that are configured in a nested repository that the Run created.
 */
async function createPatch(
  cwd: string,
  pristineGitDir: string,
  commit: string,
  minimalEnvironment: Environment,
  secrets: readonly Fingerprint[],
): ReturnType<Clone["patch"]> {
  const env = { ...minimalEnvironment, GIT_DIR: pristineGitDir, GIT_WORK_TREE: cwd };
  const run = (args: string[], input?: Buffer): Promise<Buffer> => runGit(args, { cwd, env }, input);
  // Latin-1 maps bytes to characters one to one, so file names in any encoding survive the round trip.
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
  // git lists a nested repository with a trailing slash. Once that has lost its .git, its files are listed.
  const listAdded = async (): Promise<string[]> => {
    const paths = await list("ls-files", "--others", "--exclude-standard");
    const nested = paths.filter((path) => path.endsWith("/"));
    for (const path of nested)
      await rm(Buffer.concat([Buffer.from(`${cwd}/`), Buffer.from(`${path}.git`, "latin1")]), { recursive: true });
    return nested.length > 0 ? listAdded() : paths;
  };
  const added = await listAdded();
  const remaining = tracked.filter((path) => !deleted.has(path));
  await updateIndex(["--add", "--remove", "--replace"], [...remaining, ...added]);

  const diff = ["diff-index", "--cached", commit];
  const patch = await run([...diff, "--patch", "--binary", "--find-renames"]);
  // A binary patch is compressed, so the search for secrets uses a text diff with the files' full content instead.
  const searchable = patch.includes("GIT binary patch") ? await run([...diff, "--text", "--unified=999999999"]) : patch;
  if (holdsSecret(searchable, secrets))
    throw new Refusal("The patch holds one of the worker's keys, so it is not sent.");
  const changedPaths = await list(...diff, "--name-only");
  return { patch, changed: changedPaths.length };
}

/** Git runs in its own process group, so that the Ctrl-C that drains a worker does not kill it. */
async function runGit(args: string[], options: GitOptions, input?: Buffer): Promise<Buffer> {
  const child = spawn("git", args, { ...options, detached: true, timeout: GIT_TIMEOUT_MS });
  child.stdin.on("error", () => {}).end(input);
  const [output, errorText, [code]] = await Promise.all([
    readAtMost(child.stdout, MAX_FILE_BYTES, `The patch is over ${MAX_FILE_BYTES} bytes, so it is not sent.`),
    text(child.stderr),
    once(child, "close"),
  ]);
  if (code === 0) return output;
  const withoutUrlCredentials = errorText.trim().replace(/(?<=:\/\/)[^/\s]*@/g, "");
  throw new Refusal(`git: ${withoutUrlCredentials || "it was stopped, or took too long"}`);
}
