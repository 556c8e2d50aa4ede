// Describes a Run's changes other than to source files: git-ignored files, build output and git refs. Every front end
// shows these lines.

import type {
  ChangeSummary,
  FileChange,
  IgnoredChange,
  RefChange,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import { groupDigits, type Line, oneLine, type Tone } from "./text.ts";
import type { Translate, Word } from "./words/index.ts";

const MAX_NAMES_PER_LINE = 12;
const SHORT_ID_CHARS = 7;
const REF_ORDER = ["HEAD", "refs/heads/", "refs/stash", "refs/tags/", ""];
const KINDS = ["added", "modified", "deleted"] as const;

type ChangeKind = (typeof KINDS)[number];

/** The message key for each kind of change. Kinds that share a message are counted together. */
type KindLabels = Record<ChangeKind, Word>;

const PAST_LABELS: KindLabels = { added: "wasAdded", modified: "modified", deleted: "deleted" };
/** The labels for a planned undo or apply. That reverses the summary's changes, so an added file is "to remove". */
const PLANNED_LABELS: Record<"undo" | "apply", KindLabels> = {
  undo: { added: "toRemove", modified: "toRestore", deleted: "toRestore" },
  apply: { added: "toRemove", modified: "toChange", deleted: "toAdd" },
};

/** True if the Run changed anything that its final summary would list. */
export function hasChanges(workspaceDiff: WorkspaceDiff | undefined): boolean {
  return Boolean(
    workspaceDiff?.changed || workspaceDiff?.omitted.length || hasNonSourceChanges(workspaceDiff?.summary),
  );
}

export function hasNonSourceChanges(summary: ChangeSummary | undefined): boolean {
  return Boolean(summary?.ignored.length || summary?.refs.length);
}

/** Returns the lines that follow the list of changed source files. `omitted` files changed, but cannot be undone. */
export function describeOtherChanges(say: Translate, workspaceDiff: WorkspaceDiff | undefined): Line[] {
  if (!workspaceDiff) return [];
  const omitted = workspaceDiff.omitted.map((path) => oneLine(path));
  return [
    ...describeSummary(say, workspaceDiff.summary),
    ...listOnOneLine(say, "unsaved", omitted, "normal"),
    ...describeAgedOut(say, workspaceDiff.agedOut),
  ];
}

/** Warns that this many old Runs were evicted from the undo store to make room. */
export function describeAgedOut(say: Translate, runs: number): Line[] {
  return runs > 0 ? [{ tone: "caution", text: say("agedOut", runs) }] : [];
}

/** Describes changes that have happened. Each line lists at most `maxNames` paths or refs. */
export function describeSummary(
  say: Translate,
  summary: ChangeSummary | undefined,
  maxNames = MAX_NAMES_PER_LINE,
): Line[] {
  const { ignored = [], refs = [] } = summary ?? {};
  const lost = ignored.filter(isLoss).map((change) => describeIgnoredChange(say, change, PAST_LABELS));
  const others = ignored.filter((change) => !isLoss(change));
  const created = others
    .filter(({ generated }) => !generated)
    .map((change) => (isDirectory(change) ? describeIgnoredChange(say, change, PAST_LABELS) : oneLine(change.path)));
  const generated = others
    .filter((change) => change.generated)
    .map((change) => describeIgnoredChange(say, change, PAST_LABELS));
  const moved = describeRefs(say, refs, PAST_LABELS);
  const hasLeftStash = refs.some(({ name, after }) => name === "refs/stash" && after);
  return [
    ...listOnOneLine(say, "ignoredLost", lost, "caution", maxNames),
    ...listOnOneLine(say, "ignoredNew", created, "normal", maxNames),
    ...listOnOneLine(say, "generatedFiles", generated, "normal", maxNames),
    ...listOnOneLine(say, "refs", moved, "normal", maxNames),
    ...(hasLeftStash ? [{ tone: "caution", text: say("stashLeft") } as const] : []),
  ];
}

/** Describes what an undo, or applying a worktree, would do. `summary` has the changes that it would reverse. */
export function describePlanned(say: Translate, summary: ChangeSummary | undefined, action: "undo" | "apply"): Line[] {
  const { ignored = [], refs = [] } = summary ?? {};
  const labels = PLANNED_LABELS[action];
  const describeIgnored = (generated: boolean): string[] =>
    ignored
      .filter((change) => change.generated === generated)
      .map((change) => describeIgnoredChange(say, change, labels));
  const moved = describeRefs(say, refs, labels);
  return [
    ...listOnOneLine(say, "ignoredFiles", describeIgnored(false), "normal"),
    ...listOnOneLine(say, "generatedFiles", describeIgnored(true), "normal"),
    ...listOnOneLine(say, "refs", moved, "normal"),
  ];
}

export function joinNames(say: Translate, names: readonly string[], maxNames = MAX_NAMES_PER_LINE): string {
  const shown = names.slice(0, maxNames);
  if (names.length > maxNames) shown.push(say("andMore", groupDigits(names.length - maxNames)));
  return shown.join(", ");
}

/** Shortens a commit's id or a ref's name, as git does. */
export function abbreviate(value: string): string {
  if (isCommitId(value)) return value.slice(0, SHORT_ID_CHARS);
  return oneLine(value.replace(/^refs\/(heads|tags|remotes)\//, ""));
}

export function isCommitId(value: string): boolean {
  return /^[0-9a-f]{40,64}$/.test(value);
}

/** Prefixes the text with its repository, unless that is the project's main one. */
export function prefixWithRepository(say: Translate, repository: string, text: string): string {
  return repository ? say("inRepository", oneLine(repository), text) : text;
}

function listOnOneLine(
  say: Translate,
  word: Word,
  names: readonly string[],
  tone: Tone,
  maxNames = MAX_NAMES_PER_LINE,
): Line[] {
  return names.length > 0 ? [{ tone, text: say(word, joinNames(say, names, maxNames)) }] : [];
}

/**
 * True if existing ignored files were modified or deleted. Build output changes all the time, so it counts only when
 * its whole directory was removed.
 */
function isLoss({ generated, gone, modified, deleted }: IgnoredChange): boolean {
  return generated ? gone : modified + deleted > 0;
}

function isDirectory({ path }: IgnoredChange): boolean {
  return path.endsWith("/");
}

function describeIgnoredChange(say: Translate, change: IgnoredChange, labels: KindLabels): string {
  const counts = new Map<Word, number>();
  for (const kind of KINDS) {
    const word = labels[kind];
    if (change[kind] > 0) counts.set(word, (counts.get(word) ?? 0) + change[kind]);
  }
  const parts = [...counts].map(([word, number]) =>
    isDirectory(change) ? say("counted", groupDigits(number), say(word)) : say(word),
  );
  return `${oneLine(change.path)} (${parts.join(", ")})`;
}

/** A fetch can move hundreds of remote refs, so the user's own come first. */
function describeRefs(say: Translate, refs: readonly RefChange[], labels: KindLabels): string[] {
  const rank = ({ name }: RefChange): number => REF_ORDER.findIndex((start) => name.startsWith(start));
  return refs
    .toSorted((a, b) => rank(a) - rank(b))
    .map((ref) => prefixWithRepository(say, ref.repository, describeRefChange(say, ref, labels)));
}

function classifyRefChange({ before, after }: RefChange): ChangeKind {
  if (!before) return "added";
  return after ? "modified" : "deleted";
}

function describeRefChange(say: Translate, ref: RefChange, labels: KindLabels): string {
  const { name, before, after } = ref;
  const isDone = labels === PAST_LABELS;
  const kind = classifyRefChange(ref);
  if (name === "refs/stash") return `${say("stash")} (${say(labels[kind])})`;
  if (kind !== "modified") return say("refAt", nameRef(say, name), say(labels[kind]), abbreviate(before || after));
  const from = abbreviate(isDone ? before : after);
  const to = abbreviate(isDone ? after : before);
  const isSwitch = name === "HEAD" && !(isCommitId(before) && isCommitId(after));
  if (isSwitch) return say(isDone ? "headSwitched" : "headToSwitch", from, to);
  return `${abbreviate(name)} ${from} → ${to}`;
}

function nameRef(say: Translate, name: string): string {
  if (name.startsWith("refs/heads/")) return say("branch", abbreviate(name));
  return name.startsWith("refs/tags/") ? say("tag", abbreviate(name)) : abbreviate(name);
}

/** Picks the changed files to list in a Run's final summary. Deletions matter most, so they come first. */
export function pickNamedChanges({ changes }: WorkspaceDiff): FileChange[] {
  return changes
    .toSorted((a, b) => Number(b.kind === "deleted") - Number(a.kind === "deleted"))
    .slice(0, MAX_NAMES_PER_LINE);
}
