// Plays a patch's sections, in order, on copies of its files in memory. Each section is validated like the tool that it
// stands for: `write`, `edit`, `move` or `remove`.
import { dirname } from "node:path";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { runJob } from "../base/jobs/run.ts";
import { MAX_PATCHED_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { readVersion, wouldReplace } from "../files/edit/rewrite.ts";
import { APPLY_HUNKS, type PatchChange } from "../files/patch/apply-hunks.ts";
import type { PatchSection } from "../files/patch/parse.ts";
import { tryLstat } from "../files/path-info.ts";
import { type FileTarget, notFound } from "../files/tool-paths.ts";
import { isNotebook } from "../media/documents.ts";
import { checkUnchangedSinceSeen, checkWasSeen } from "./stale-reads.ts";
import type { ToolContext } from "./tool.ts";

export interface ResolvedSection {
  section: PatchSection;
  /** The path's directory entry, which differs from `target` if the section writes through a link. */
  entry: FileTarget;
  target: FileTarget;
  destination?: FileTarget;
}

/**
 * One path, as it is on disk and as the sections so far would leave it. Content is undefined where there is no file.
 */
export interface Draft {
  target: FileTarget;
  /** The path is a symbolic link, which a patch can only delete. Its content counts as empty. */
  isLink: boolean;
  before?: Buffer;
  after?: Buffer;
  /** The path whose file was moved here. */
  source?: Draft;
  /** The lines at which its hunks were applied, as text for the model, if it has any. */
  where?: string;
}

/** Throws a ToolFailure that has the problem of every file, so that the model can correct all in one Step. */
export async function draftPatch(sections: readonly ResolvedSection[], context: ToolContext): Promise<Draft[]> {
  const drafts = new Drafts(context);
  const failures: Result[] = [];
  const failedPaths = new Set<string | undefined>();
  for (const section of sections) {
    if (failedPaths.has(section.target.real)) continue;
    await drafts.play(section).catch((error: unknown) => {
      if (!(error instanceof ToolFailure)) throw error;
      const output = `${section.target.shown}: ${error.message.replace(/^Nothing was written: /, "")}`;
      failures.push({ ...error.result, output });
      failedPaths.add(section.target.real).add(section.destination?.real);
    });
  }
  if (!failures[0]) return drafts.list();
  const message = [
    ...failures.map(({ output }) => output),
    "Nothing was written. Correct this, and send the whole patch again.",
  ];
  throw new ToolFailure(failures[0].code, message.join("\n"), { seen: failures.flatMap(({ seen }) => seen) });
}

class Drafts {
  readonly #context: ToolContext;
  readonly #byPath = new Map<string, Draft>();
  #loadedBytes = 0;

  constructor(context: ToolContext) {
    this.#context = context;
  }

  list(): Draft[] {
    return [...this.#byPath.values()];
  }

  async play({ section, entry, target, destination }: ResolvedSection): Promise<void> {
    if (section.kind !== "delete" && this.#byPath.get(entry.real)?.isLink) {
      throw new ToolFailure("NOT_A_FILE", `${entry.shown} is a link that this patch deletes. Use a second patch.`);
    }
    const isFirstUse = !this.#byPath.has(target.real);
    const draft = await this.#open(target);
    switch (section.kind) {
      case "add":
        if (isFirstUse && draft.before) checkWasSeen(target, this.#context);
        return this.#add(draft, section.lines);
      case "delete":
        if (!draft.after) throw notFound(target);
        draft.after = undefined;
        draft.source = undefined;
        return;
      case "update":
        if (!draft.after) throw notFound(target);
        if (draft.isLink) throw new ToolFailure("NOT_A_FILE", "A patch cannot move a link.");
        if (section.hunks.length > 0) {
          draft.where = await patchDraft(draft, draft.after, { hunks: section.hunks }).catch((error: unknown) => {
            throw withNotebookAdvice(error, target);
          });
        }
        if (destination) await this.#move(draft, destination);
        return;
    }
  }

  async #open(target: FileTarget): Promise<Draft> {
    const known = this.#byPath.get(target.real);
    if (known) return known;
    const isLink = tryLstat(target.real)?.isSymbolicLink() ?? false;
    const current = isLink ? undefined : await readVersion(target);
    if (current) await checkUnchangedSinceSeen(target, current, this.#context);
    this.#loadedBytes += current?.bytes.length ?? 0;
    if (this.#loadedBytes > MAX_PATCHED_BYTES) {
      throw new ToolFailure("FILE_TOO_LARGE", `A patch's files may have ${MAX_PATCHED_BYTES} bytes in all. Split it.`);
    }
    const before = isLink ? Buffer.of() : current?.bytes;
    const draft = { target, isLink, before, after: before };
    this.#byPath.set(target.real, draft);
    return draft;
  }

  /** A file that is replaced, even after a section has deleted it, keeps its encoding and line endings. */
  async #add(draft: Draft, lines: string[]): Promise<void> {
    this.#checkNotNested(draft);
    await patchDraft(draft, draft.after ?? draft.before ?? Buffer.of(), { lines });
    draft.where = undefined;
  }

  async #move(from: Draft, destination: FileTarget): Promise<void> {
    const known = this.#byPath.get(destination.real);
    // The advice below would have the model delete the file itself.
    if (tryLstat(destination.real) && !wouldReplace(from.target.real, destination.real)) {
      const advice = "This file system ignores case, and a patch cannot change only that. Rename it with move or mv.";
      throw new ToolFailure("ALREADY_EXISTS", `${destination.shown} is the same file. ${advice}`);
    }
    if (known ? known.after || known.isLink : tryLstat(destination.real)) {
      throw new ToolFailure(
        "ALREADY_EXISTS",
        `${destination.shown} exists. Give the full new path, or delete it first.`,
      );
    }
    const to = await this.#open(destination);
    this.#checkNotNested(to);
    to.after = from.after;
    to.where = from.where;
    to.source = from.source ?? from;
    from.after = undefined;
    from.source = undefined;
  }

  /** The disk cannot show this conflict, since neither path need exist yet. */
  #checkNotNested({ target }: Draft): void {
    const isInside = (outer: FileTarget, inner: FileTarget): boolean => isWithin(outer.real, dirname(inner.real));
    const other = this.list().find(
      (each) => each.after && (isInside(each.target, target) || isInside(target, each.target)),
    );
    if (other) {
      throw new ToolFailure(
        "NOT_A_DIRECTORY",
        `The patch also writes ${other.target.shown}, and a file cannot hold another.`,
      );
    }
  }
}

/** Sets the draft's new content, and returns where the change went. */
async function patchDraft(draft: Draft, content: Buffer, change: PatchChange): Promise<string> {
  // A large buffer is moved to the job's thread, and the draft still needs its own.
  const { after, where } = await runJob(APPLY_HUNKS, { before: Buffer.from(content), change }, content.length);
  draft.after = after;
  return where;
}

function withNotebookAdvice(error: unknown, { real }: FileTarget): unknown {
  if (!(error instanceof ToolFailure) || !isNotebook(real)) return error;
  const advice = 'A patch applies to the notebook\'s JSON, which read gives with pages="raw".';
  return new ToolFailure(error.result.code, `${advice} ${error.message}`);
}
