// Turns a patch's drafts into one effect. Its changes are made one after another, and taken back if one of them fails.
// files/edit/finish-interrupted.ts says what happens after a crash between two, and why removals come last.
import { lstatSync, readlinkSync, symlinkSync } from "node:fs";
import { required, rethrowIfBug } from "../../proto/sys/errors.ts";
import { resultOfError } from "../base/error-result.ts";
import { runJob } from "../base/jobs/run.ts";
import { completedResult, ToolFailure } from "../base/results.ts";
import { formatDiff, labelDiff } from "../files/edit/diff.ts";
import {
  moveEntry,
  REWRITE_FILE,
  removeEmptyDirectory,
  removeFile,
  sizeOfRewrite,
  writeInPlace,
} from "../files/edit/rewrite.ts";
import { listAncestors, tryLstat, tryReaddir } from "../files/path-info.ts";
import { withPinnedParent } from "../files/pinned-paths.ts";
import { describeLookalikes } from "../files/tool-paths.ts";
import { syntaxNote } from "../syntax/index.ts";
import { planMoveOrRemoval, planRewrite } from "./file-plans.ts";
import type { Draft } from "./patch-drafts.ts";
import type { FilePlan, ToolContext } from "./tool.ts";

/** One change to one path. `takeBack` reverses an `apply` that has succeeded. */
interface Part extends FilePlan {
  shown: string;
  /** The change is too large for a diff. */
  isUnshown?: boolean;
  takeBack(): Promise<void>;
}

export async function planPatch(drafts: readonly Draft[], context: ToolContext): Promise<FilePlan> {
  const parts = await planParts(drafts, context);
  if (parts.length === 0) throw new ToolFailure("NO_CHANGE", "The patch leaves every file as it is.");
  const results = parts.map(({ expected }) => expected);
  const joinLines = (texts: string[]): string => texts.filter(Boolean).join("\n");
  // A user must not approve a patch by a diff that has only a part of it. With no diff, they are shown the patch.
  const isShown = parts.every(({ isUnshown }) => !isUnshown);
  const written = drafts.filter(({ after }) => after).map(({ target }) => target.real);
  return {
    files: parts.flatMap(({ files }) => files),
    expected: completedResult(joinLines(results.map(({ output }) => output)), {
      diff: isShown ? joinLines(results.map(({ diff }) => diff)) : "",
      seen: results.flatMap(({ seen }) => seen),
    }),
    apply: (): Promise<void> => applyAllOrNone(parts, written),
  };
}

async function planParts(drafts: readonly Draft[], context: ToolContext): Promise<Part[]> {
  const parts: Part[] = [];
  const renamed = new Set<Draft>();
  for (const draft of drafts) {
    const { before, after, source } = draft;
    if (!after || before?.equals(after)) continue;
    // If the patch has another use for either path, the content is written, and no file is renamed.
    if (source?.before && !source.after && !before) {
      renamed.add(source);
      parts.push(planRename(source, draft, context), await planWrite(draft, after, source, context));
    } else {
      parts.push(await planWrite(draft, after, draft, context));
    }
  }
  for (const draft of drafts) {
    if (draft.before && !draft.after && !renamed.has(draft))
      parts.push(await planRemoval(draft, draft.before, context));
  }
  return parts;
}

/** A rename keeps the file's mode, owner and hard links. The write that follows reports the rename and any edit. */
function planRename({ target: from }: Draft, { target: to }: Draft, context: ToolContext): Part {
  const plan = planMoveOrRemoval(from, to, completedResult(""), context, () => moveEntry(from.real, to.real));
  return { ...plan, shown: from.shown, takeBack: async (): Promise<void> => moveEntry(to.real, from.real) };
}

/** `original` is the draft itself, or the one that is renamed to it first. */
async function planWrite(draft: Draft, after: Buffer, original: Draft, context: ToolContext): Promise<Part> {
  const { target } = draft;
  const { before } = original;
  const isOnlyRenamed = before?.equals(after) ?? false;
  const isNewAndEmpty = !before && after.length === 0;
  const note = isOnlyRenamed ? "" : await syntaxNote(target.real, before, after);
  // A large buffer is moved to the job that stores it, so the two sides must not share one.
  const rewrite = { before, after: isOnlyRenamed ? Buffer.from(after) : after };
  const { files, expected, apply } = await planRewrite(target, rewrite, describeWrite(draft, original) + note, context);
  const diff = labelDiff(before && original.target.shown, target.shown, expected.diff);
  const part = { files, shown: target.shown };
  if (isOnlyRenamed) {
    // A rename does not count as a read of the file.
    const seen = [{ path: target.real, hash: context.seen.get(original.target.real) ?? "" }];
    const doNothing = async (): Promise<void> => {};
    return { ...part, expected: { ...expected, diff, seen }, apply: doNothing, takeBack: doNothing };
  }
  const takeBack = async (): Promise<void> => {
    if (!before) return removeFile(target.real);
    const intent = required(files[0], "the write's intent");
    const write = { ...target, before: readStored(intent.after, context), after: readStored(intent.before, context) };
    const { isWritten } = await runJob(REWRITE_FILE, write, sizeOfRewrite(write));
    if (!isWritten) throw new Error(`${target.shown} has changed again.`);
  };
  const isUnshown = expected.diff === "" && !isNewAndEmpty;
  return { ...part, expected: { ...expected, diff }, isUnshown, apply, takeBack };
}

function describeWrite({ target, where, before }: Draft, original: Draft): string {
  if (original.target !== target) {
    return `Moved ${original.target.shown} to ${target.shown}${where ? `, and edited it at ${where}` : ""}.`;
  }
  if (!before) return `Created ${target.shown}.${describeLookalikes(target)}`;
  return where ? `Edited ${target.shown} at ${where}.` : `Replaced ${target.shown}.`;
}

async function planRemoval({ target, isLink }: Draft, before: Buffer, context: ToolContext): Promise<Part> {
  const { real, shown } = target;
  const { mode } = lstatSync(real);
  const linkText = isLink ? readlinkSync(real) : undefined;
  const hunks = before.includes(0) ? undefined : await formatDiff(before, Buffer.of());
  const hash = isLink ? "" : (await context.versions.putDurably({ after: before })).afterHash;
  const result = completedResult(`Removed ${shown}.`, { diff: labelDiff(shown, undefined, hunks ?? "") });
  return {
    ...planMoveOrRemoval(target, undefined, result, context, () => removeFile(real)),
    files: [{ path: real, before: hash, after: "" }],
    shown,
    async takeBack(): Promise<void> {
      if (linkText !== undefined) return withPinnedParent(real, (pinned) => symlinkSync(linkText, pinned));
      writeInPlace(real, readStored(hash, context), undefined, mode);
    },
  };
}

function readStored(hash: string, { versions }: ToolContext): Buffer {
  return required(versions.get(hash), "the stored version");
}

/** `written` has the paths that will hold a file. The directories that were made for them are taken back too. */
async function applyAllOrNone(parts: readonly Part[], written: readonly string[]): Promise<void> {
  const newDirectories = [...new Set(written.flatMap(listAncestors))].filter((directory) => !tryLstat(directory));
  const applied: Part[] = [];
  try {
    for (const part of parts) {
      await part.apply();
      applied.push(part);
    }
  } catch (error) {
    const stuck = await takeBackAll(applied);
    for (const directory of newDirectories.reverse()) {
      if (tryLstat(directory)?.isDirectory() && tryReaddir(directory).length === 0) removeEmptyDirectory(directory);
    }
    rethrowIfBug(error);
    const { code, output } = resultOfError(error);
    const state = stuck.length > 0 ? `Only ${stuck.join(", ")} changed` : "No file changed";
    throw new ToolFailure(code, `${state}, because a part of the patch failed. ${output}`);
  }
}

/** Returns the names of the files that could not be put back. */
async function takeBackAll(applied: readonly Part[]): Promise<string[]> {
  const stuck: string[] = [];
  for (const { takeBack, shown } of applied.toReversed()) {
    await takeBack().catch((error: unknown) => {
      rethrowIfBug(error);
      stuck.push(shown);
    });
  }
  return stuck;
}
