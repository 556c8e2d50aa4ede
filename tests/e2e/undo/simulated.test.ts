// Workspaces that this machine cannot have, or not quickly. Every access to a workspace goes through its Tree, so the
// tests change what a Tree finds, and run the recorders and the undo in this process.
import { existsSync, lstatSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Operations } from "../../../executor/changes/operations.ts";
import { recordingIdentityOf } from "../../../executor/changes/recording-identity.ts";
import { FileTree } from "../../../executor/files/tree/file-tree.ts";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Files } from "../../support/home.ts";
import { ownHome } from "../../support/qi.ts";
import { picture } from "./support.ts";

function setUp(files: Files) {
  const home = ownHome();
  mkdirSync(home.path);
  onTestFinished(() => void vi.restoreAllMocks());
  const workspace = home.workspace(files);
  const operations = new Operations(home.path, () => {});
  const scopeOf = (segment: number) =>
    Scope.create({
      session: { project: "project", id: "0123456789ab" },
      run: `r${segment}`,
      segment,
      workspace: workspace.path,
      origin: workspace.path,
      environment: { PATH: process.env.PATH },
      policy: {},
    });
  const record = async (scans: boolean, act: () => void) => {
    await operations.begin(scopeOf(1), scans);
    act();
    operations.end();
  };
  /** Takes back the stretch before this one. */
  const reverse = async (segment: number) => {
    await operations.begin(scopeOf(segment), false);
    const subject = { manifests: [recordingIdentityOf(scopeOf(segment - 1)).id] };
    const restored = await operations.restore(scopeOf(segment), subject, { force: false, whole: false });
    operations.end();
    expect([restored.failures, restored.comparison.conflicts]).toEqual([[], []]);
  };
  return { workspace, operations, record, undo: () => reverse(2), redo: () => reverse(3) };
}

/** The path as a file system that ignores case would resolve it. */
function ignoringCase(path: string): string {
  if (lstatSync(path, { throwIfNoEntry: false })) return path;
  const directory = ignoringCase(dirname(path));
  const names = existsSync(directory) ? readdirSync(directory) : [];
  return join(directory, names.find((name) => name.toLowerCase() === basename(path).toLowerCase()) ?? basename(path));
}

test.each(["the write recorder", "the scan"])(
  "where case is ignored, %s undoes a change of spelling and loses no file",
  async (recorder) => {
    const { workspace, operations, record, undo, redo } = setUp({ "Button.tsx": "1", "Parts/a": "2", "Notes.md": "3" });
    const locate = FileTree.prototype.locate;
    vi.spyOn(FileTree.prototype, "locate").mockImplementation(function (this: FileTree, path) {
      return Buffer.from(ignoringCase(locate.call(this, path).toString()));
    });
    const before = picture(workspace);
    const scans = recorder === "the scan";
    await record(scans, () => {
      for (const name of ["Button.tsx", "Parts"]) {
        const move = { access: "move", path: workspace.at(name), to: workspace.at(name.toLowerCase()) } as const;
        if (!scans) operations.before(move);
        renameSync(move.path, move.to);
      }
      if (!scans) operations.before({ access: "write", path: workspace.at("NOTES.MD") });
      workspace.write("Notes.md", "run");
    });
    const after = picture(workspace);
    await undo();
    expect(picture(workspace)).toEqual(before);
    await redo();
    expect(picture(workspace)).toEqual(after);
  },
);

test("the write recorder's work does not grow with the workspace, since it lists no directory below the top", async () => {
  const { workspace, operations, record, undo } = setUp({ "dir/a": "mine", "other/b": "" });
  const list = vi.spyOn(FileTree.prototype, "list");
  await record(false, () => {
    operations.before({ access: "write", path: workspace.at("dir/a") });
    workspace.write("dir/a", "run");
  });
  await undo();
  expect(workspace.read("dir/a")).toBe("mine");
  expect(new Set(list.mock.calls.flat())).toEqual(new Set(["."]));
});

test("the scan records a workspace of over 500,000 entries", async () => {
  const { workspace, record, undo } = setUp({ "last/a": "mine" });
  const directory = lstatSync(workspace.at("last"), { bigint: true });
  const walk = FileTree.prototype.walk;
  vi.spyOn(FileTree.prototype, "walk").mockImplementation(function* (this: FileTree, ...args) {
    for (let index = 0; index <= 500_000; index += 1) yield [`${index}`, directory];
    yield* walk.apply(this, args);
  });
  await record(true, () => rmSync(workspace.at("last/a")));
  await undo();
  expect(workspace.read("last/a")).toBe("mine");
});
