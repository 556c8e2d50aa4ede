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

const GIT_MS = 30 * 60_000;
const SETTINGS = ["user.name=qi", "user.email=fleet@qi.invalid", "remote.origin.pushurl=/dev/null"];

export interface Clone {
  workspace: string;
  commit: string;
  /** Throws if it is too large, or would carry one of these. */
  patch(secrets: readonly Fingerprint[]): Promise<{ patch: Buffer; changed: number }>;
}

/** `directory` is empty, and gets the clone as `workspace`. */
export async function cloneRepository(
  { repo, ref }: RepositoryTask,
  directory: string,
  environment: Environment,
  signal: AbortSignal,
): Promise<Clone> {
  const workspace = join(directory, "workspace");
  const pristine = join(directory, "pristine.git");
  const env = { ...gitEnvironment(environment), GIT_TERMINAL_PROMPT: "0" };
  const inside = async (...args: string[]): Promise<string> =>
    (await git(["-c", "core.hooksPath=/dev/null", ...args], { cwd: workspace, env, signal })).toString().trim();
  // A local clone would share its files with the source.
  const flags = ["--quiet", "--no-local", "--no-checkout", "--template=", "--origin=origin"];
  const settings = SETTINGS.map((setting) => `--config=${setting}`);
  await git(["clone", ...flags, ...settings, "--", repo, workspace], { cwd: directory, env, signal });
  const find = (name: string): Promise<string> =>
    inside("rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`).catch(() => "");
  const fetched = (name: string): Promise<string> =>
    inside("fetch", "--quiet", "--", "origin", name).then(
      () => find("FETCH_HEAD"),
      () => "",
    );
  const commit = (await find(ref ?? "HEAD")) || (ref && ((await find(`origin/${ref}`)) || (await fetched(ref))));
  signal.throwIfAborted();
  if (!commit) throw new Refusal(`${repo} has no commit, tag or branch ${ref ?? "HEAD"}. Name one that it has as ref.`);
  // Without the worker's own filters and line endings, so that the files are what the patch is made against.
  const plain = { PATH: environment.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  await git(["checkout", "--quiet", "-B", "qi", commit], { cwd: workspace, env: plain, signal });
  // Commands can write to the clone's own repository, so git is never run on that again.
  await cp(join(workspace, ".git"), pristine, { recursive: true });
  return { workspace, commit, patch: (secrets) => patchOf(workspace, pristine, commit, plain, secrets) };
}

/** Unlike `git add`, these commands start nothing in a repository that the Run has made inside the workspace. */
async function patchOf(
  cwd: string,
  pristine: string,
  commit: string,
  plain: Environment,
  secrets: readonly Fingerprint[],
): ReturnType<Clone["patch"]> {
  const env = { ...plain, GIT_DIR: pristine, GIT_WORK_TREE: cwd };
  const run = (args: string[], input?: Buffer): Promise<Buffer> => git(args, { cwd, env }, input);
  // As Latin-1, a name in any encoding comes back unchanged.
  const names = async (...args: string[]): Promise<string[]> =>
    (await run([...args, "-z"])).toString("latin1").split("\0").slice(0, -1);
  const tracked = (await names("ls-files", "--stage")).filter((entry) => !entry.startsWith("160000 "));
  const paths = tracked.map((entry) => entry.slice(entry.indexOf("\t") + 1));
  const gone = new Set(await names("diff-files", "--ignore-submodules", "--name-only", "--diff-filter=D"));
  const update = (flags: string[], list: string[]): Promise<Buffer> =>
    run(["update-index", ...flags, "-z", "--stdin"], Buffer.from(list.map((path) => `${path}\0`).join(""), "latin1"));
  await update(["--force-remove"], [...gone]);
  const added = (await names("ls-files", "--others", "--exclude-standard")).filter((path) => !path.endsWith("/"));
  await update(["--add", "--remove", "--replace"], [...paths.filter((path) => !gone.has(path)), ...added]);
  const diff = ["diff-index", "--cached", commit];
  const patch = await run([...diff, "--patch", "--binary", "--find-renames"]);
  // A binary patch is compressed, and has the whole file.
  const legible = patch.includes("GIT binary patch") ? await run([...diff, "--text", "--unified=999999999"]) : patch;
  if (holdsSecret(legible, secrets)) throw new Refusal("The patch holds one of the worker's keys, so it is not sent.");
  return { patch, changed: (await names(...diff, "--name-only")).length };
}

/** In a process group of its own, so that the Ctrl-C which drains a worker does not end it. */
async function git(
  args: string[],
  place: { cwd: string; env: Environment; signal?: AbortSignal },
  input?: Buffer,
): Promise<Buffer> {
  const child = spawn("git", args, { ...place, detached: true, timeout: GIT_MS });
  child.stdin.on("error", () => {}).end(input);
  const [output, said, [code]] = await Promise.all([
    readAtMost(child.stdout, MAX_FILE_BYTES, `The patch is over ${MAX_FILE_BYTES} bytes, so it is not sent.`),
    text(child.stderr),
    once(child, "close"),
  ]);
  if (code === 0) return output;
  throw new Refusal(`git: ${said.trim().replace(/(?<=:\/\/)[^/\s]*@/g, "") || "it was stopped, or took too long"}`);
}
