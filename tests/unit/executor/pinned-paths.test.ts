// The recorder and an undo look at a path first and use it afterwards. A command can put a link there in between.
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { FileTree } from "../../../executor/files/tree/file-tree.ts";

function makeTree() {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "qi-pinned-")));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const at = (path: string) => join(top, path);
  for (const directory of ["workspace/notes", "private"]) {
    mkdirSync(at(directory), { recursive: true });
    writeFileSync(at(`${directory}/diary`), directory, { mode: 0o600 });
  }
  return { at, tree: new FileTree(at("workspace")) };
}

test.runIf(process.platform === "linux")("a link in a directory's place is not followed", () => {
  const { at, tree } = makeTree();
  const swap = () => {
    renameSync(at("workspace/notes"), at("workspace/moved"));
    symlinkSync(at("private"), at("workspace/notes"));
  };
  tree.pinParent("notes/diary", (pinned) => {
    swap();
    unlinkSync(pinned);
  });
  expect(() => tree.open("notes/diary")).toThrow(/a link or a move/);
  expect([tree.list("moved"), statSync(at("private/diary")).size]).toEqual([[], "private".length]);
});

test.runIf(process.platform === "linux")("a link in a file's place is not followed", () => {
  const { at, tree } = makeTree();
  symlinkSync(at("private/diary"), at("workspace/link"));
  expect(() => tree.pinFile("link", (pinned) => writeFileSync(pinned, ""))).toThrow(/ELOOP.*workspace\/link/);
  tree.pinFile("notes/diary", (pinned) => {
    renameSync(at("workspace/link"), at("workspace/notes/diary"));
    chmodSync(pinned, 0o666);
  });
  expect(statSync(at("private/diary"))).toMatchObject({ mode: 0o100600, size: "private".length });
});
