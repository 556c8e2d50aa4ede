// What a Run may do with git, what the user may do afterwards, and what an undo must then leave.
import { expect } from "vitest";
import { type Home, Workspace } from "../../support/home.ts";
import { sh } from "../../support/model.ts";
import { run } from "../../support/qi.ts";
import { asUser, COMMANDS, expectRoundTrip, gitState, picture, reverse, stateOf } from "./support.ts";

export interface GitWork {
  name: string;
  command: string;
  /** What the user did before the Run, beside the usual history. */
  setUp?: string;
  layout?: "subdirectory" | "linked worktree" | "SHA-256";
  /** It moves HEAD, or the branch that HEAD is on. */
  movesHead?: boolean;
  /** It leaves changes that `git commit -a` would take. */
  leavesChanges?: boolean;
  /** git refuses to commit or switch afterwards. */
  isHalfDone?: boolean;
  /** Other repositories that must come back too. */
  inner?: string[];
}

export const IDENTITY = "-c user.name=test -c user.email=test@example.invalid";
const COMMIT = "echo run > a.txt && echo new > new.txt && git add . && git commit -m run";
export const SUBMODULE = `git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library library
  git commit -qm submodule`;

export const WORK: GitWork[] = [
  { name: "a commit", command: COMMIT, movesHead: true },
  { name: "an amended commit", command: "echo run > a.txt && git commit -a --amend -m amended", movesHead: true },
  {
    name: "reset --hard",
    setUp: "echo staged > a.txt; git add a.txt; echo unstaged > dir/b.txt",
    command: "git reset --hard HEAD~",
    movesHead: true,
  },
  { name: "checkout -b", command: `git checkout -b feature/new && ${COMMIT}`, movesHead: true },
  { name: "branch -D of a packed branch", command: "git branch -D packed" },
  {
    name: "a branch in the place of another's name",
    command: "git branch x/y && git branch -D x/y packed && git branch packed/below",
  },
  { name: "tags", command: "git tag light && git tag -a heavy -m heavy && git tag -d v1" },
  { name: "a stash", setUp: "echo mine > a.txt; echo mine > loose.txt", command: "git stash -u" },
  { name: "stash drop", command: "git stash drop" },
  { name: "gc", command: "git branch -D packed && git reflog expire --expire=now --all && git gc --prune=now" },
  { name: "half a rebase", command: "! git rebase packed", movesHead: true, isHalfDone: true },
  { name: "git mv of a directory", command: "git mv dir moved", leavesChanges: true },
  { name: "staging", command: "echo run > a.txt && git rm dir/b.txt && git add -A", leavesChanges: true },
  { name: "git init inside", command: `git init -q inner && git -C inner ${IDENTITY} commit --allow-empty -m inner` },
  { name: "git clone inside", command: "git clone -q . copy" },
  {
    name: "a commit in a nested repository",
    setUp: "git clone -q . nested; echo nested >> .git/info/exclude",
    command: `cd nested && echo run > a.txt && git ${IDENTITY} commit -am run`,
    inner: ["nested"],
  },
  {
    name: "a commit in a submodule",
    setUp: SUBMODULE,
    command: `cd library && echo run > a.txt && git ${IDENTITY} commit -am run && cd .. && git commit -am bump`,
    inner: ["library"],
    movesHead: true,
  },
  { name: "a commit from a subdirectory", layout: "subdirectory", command: COMMIT, movesHead: true },
  { name: "a commit in a linked worktree", layout: "linked worktree", command: COMMIT, movesHead: true },
  { name: "a commit in a SHA-256 repository", layout: "SHA-256", command: `${COMMIT} && git gc`, movesHead: true },
];

export interface Sequel {
  name: string;
  command: string;
  /** Whether the undo must stop short, because taking all of the work back would work against the user's. */
  obstructs(work: GitWork): boolean;
  needsCleanIndex?: boolean;
  /** What it comes to without the Run, if the same command would then do more. */
  alone?: string;
}

const never = () => false;
export const NOTHING: Sequel = { name: "nothing", command: "true", obstructs: never };
export const SEQUELS: Sequel[] = [
  { name: "git status", command: "touch mine.txt; git status", obstructs: never },
  { name: "git add of another file", command: "echo edited > mine.txt; git add mine.txt", obstructs: never },
  { name: "git gc", command: "git gc -q", obstructs: never },
  {
    name: "a commit of another file",
    command: "echo edited > mine.txt; git commit -qm mine mine.txt",
    obstructs: ({ movesHead }) => Boolean(movesHead),
    needsCleanIndex: true,
  },
  {
    name: "a commit of all that has changed",
    command: "echo edited > mine.txt; git commit -qam mine",
    alone: "echo edited > mine.txt; git commit -qm mine mine.txt",
    obstructs: ({ movesHead, leavesChanges }) => Boolean(movesHead || leavesChanges),
    needsCleanIndex: true,
  },
  {
    name: "a switch of branch",
    command: "git checkout -q other",
    // The Run's changes were made on another branch, so even those that git does not track are left to the user.
    obstructs: () => true,
    needsCleanIndex: true,
  },
];

export function canFollow(work: GitWork, sequel: Sequel) {
  return !(work.isHalfDone && sequel.needsCleanIndex);
}

/** Two commits on `main`, a packed branch that conflicts with it, another branch, a tag and a stash. */
function history(format: string) {
  return `git init -q -b main --object-format=${format}
    git config user.name test; git config user.email test@example.invalid; git config gc.auto 0
    mkdir dir; for name in a.txt mine.txt dir/b.txt dir/mine.txt; do echo 1 > $name; done
    git add .; git commit -qm first; git tag v1
    git checkout -qb packed; echo packed > a.txt; git commit -qam packed; git checkout -q main; git gc -q
    echo 2 > a.txt; git commit -qam second; git branch other
    echo stashed > a.txt; git stash -q`;
}

export function makeRepository(home: Home, { layout, setUp = "true" }: Pick<GitWork, "layout" | "setUp"> = {}) {
  const top = new Workspace(home.workspace({ "top/.keep": "" }).at("top"), {});
  asUser(top, history(layout === "SHA-256" ? "sha256" : "sha1"));
  asUser(top, setUp);
  if (layout === "linked worktree") asUser(top, "git worktree add -q ../linked");
  const place = { subdirectory: "dir", "linked worktree": "../linked", "SHA-256": "." }[layout ?? "SHA-256"];
  return new Workspace(top.at(place), {});
}

export async function runGit(home: Home, workspace: Workspace, command: string, sandbox = "local") {
  const ran = await run(home, workspace, [sh(command), "done"], [...COMMANDS, "--sandbox", sandbox]);
  expect(ran.outcomes, ran.model.results().join("\n")).toEqual(["completed"]);
  return ran.session;
}

export async function checkGitCase(home: Home, sandbox: string, work: GitWork, sequel: Sequel) {
  const workspace = makeRepository(home, work);
  const look = () => ({ ...stateOf(workspace), inner: work.inner?.map((name) => gitState(workspace, name)) });
  const before = look();
  const session = await runGit(home, workspace, work.command, sandbox);
  asUser(workspace, sequel.command);
  if (sequel === NOTHING) return expectRoundTrip(home, session, before, look);

  const twin = makeRepository(home, work);
  asUser(twin, sequel.alone ?? sequel.command);
  const after = look();
  if (!sequel.obstructs(work)) {
    const expected = { files: picture(twin), git: gitState(twin), inner: before.inner };
    return expectRoundTrip(home, session, expected, look);
  }

  const usersPlace = () => workspace.git("rev-parse", "--symbolic-full-name", "HEAD") + workspace.git("log", "-1");
  const place = usersPlace();
  const { obstacles, stderr } = await reverse(home, "undo", session);
  const undone = look();
  expect(usersPlace(), "the user's branch and commit").toBe(place);
  expect(obstacles, stderr).toBeDefined();
  if (work.movesHead) expect(obstacles).not.toEqual([]);
  if (obstacles.length === 0) expect(undone.git, "an undo with no obstacle").toEqual(gitState(twin));
  const known = [before, after].flatMap(({ git }) => changedFiles(git.status));
  expect(known, "the files that git would now commit").toEqual(expect.arrayContaining(changedFiles(undone.git.status)));
  await reverse(home, "redo", session);
  expect(look(), "after the redo").toEqual(after);
}

function changedFiles(status: string) {
  return status.split("\n").flatMap((line) => (line && !line.startsWith("??") ? line.slice(3) : []));
}
