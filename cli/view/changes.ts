// Describes a Run's changes to ignored files, build output and git refs, as lines that every front end can show.

import type {
  ChangeSummary,
  FileChange,
  IgnoredChange,
  RefChange,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import { groupDigits, type Line, oneLine, type Tone } from "./text.ts";
import type { Say, Word } from "./words/index.ts";

const MAX_NAMED = 12;
const SHORT_ID_CHARS = 7;
const REF_ORDER = ["HEAD", "refs/heads/", "refs/stash", "refs/tags/", ""];
const KINDS = ["added", "modified", "deleted"] as const;

type ChangeKind = (typeof KINDS)[number];

/** The word for each kind of change. Kinds that share a word are counted together. */
type Wording = Record<ChangeKind, Word>;

const DONE: Wording = { added: "wasAdded", modified: "modified", deleted: "deleted" };
/** A plan takes the summary's changes back, so what the summary has as added is to be removed. */
const PLANNED: Record<"undo" | "apply", Wording> = {
  undo: { added: "toRemove", modified: "toRestore", deleted: "toRestore" },
  apply: { added: "toRemove", modified: "toChange", deleted: "toAdd" },
};

/** Tells whether the Run changed anything that its closing lines name. */
export function hasChanges(workspaceDiff: WorkspaceDiff | undefined): boolean {
  return Boolean(
    workspaceDiff?.changed || workspaceDiff?.omitted.length || hasNonSourceChanges(workspaceDiff?.summary),
  );
}

export function hasNonSourceChanges(summary: ChangeSummary | undefined): boolean {
  return Boolean(summary?.ignored.length || summary?.refs.length);
}

/** Returns the lines about a workspace's diff that follow the one which names the source files. */
export function describeOtherChanges(say: Say, workspaceDiff: WorkspaceDiff | undefined): Line[] {
  if (!workspaceDiff) return [];
  const omitted = workspaceDiff.omitted.map((path) => oneLine(path));
  return [
    ...describeSummary(say, workspaceDiff.summary),
    ...listOnOneLine(say, "unsaved", omitted, "normal"),
    ...describeAgedOut(say, workspaceDiff.agedOut),
  ];
}

export function describeAgedOut(say: Say, runs: number): Line[] {
  return runs > 0 ? [{ tone: "caution", text: say("agedOut", runs) }] : [];
}

/** Describes changes that have happened. Each line names no more than `most` places or refs. */
export function describeSummary(say: Say, summary: ChangeSummary | undefined, most = MAX_NAMED): Line[] {
  const { ignored = [], refs = [] } = summary ?? {};
  const lost = ignored.filter(isLoss).map((place) => describePlace(say, place, DONE));
  const others = ignored.filter((place) => !isLoss(place));
  const created = others
    .filter(({ generated }) => !generated)
    .map((place) => (isDirectory(place) ? describePlace(say, place, DONE) : oneLine(place.path)));
  const generated = others.filter((place) => place.generated).map((place) => describePlace(say, place, DONE));
  const moved = describeRefs(say, refs, DONE);
  return [
    ...listOnOneLine(say, "ignoredLost", lost, "caution", most),
    ...listOnOneLine(say, "ignoredNew", created, "normal", most),
    ...listOnOneLine(say, "generatedFiles", generated, "normal", most),
    ...listOnOneLine(say, "refs", moved, "normal", most),
  ];
}

/** Describes what an undo, or applying a worktree, would do. The summary has the changes that it takes back. */
export function describePlanned(say: Say, summary: ChangeSummary | undefined, action: "undo" | "apply"): Line[] {
  const { ignored = [], refs = [] } = summary ?? {};
  const wording = PLANNED[action];
  const describePlaces = (generated: boolean): string[] =>
    ignored.filter((place) => place.generated === generated).map((place) => describePlace(say, place, wording));
  const moved = describeRefs(say, refs, wording);
  return [
    ...listOnOneLine(say, "ignoredFiles", describePlaces(false), "normal"),
    ...listOnOneLine(say, "generatedFiles", describePlaces(true), "normal"),
    ...listOnOneLine(say, "refs", moved, "normal"),
  ];
}

export function joinNames(say: Say, names: readonly string[], most = MAX_NAMED): string {
  const shown = names.slice(0, most);
  if (names.length > most) shown.push(say("andMore", groupDigits(names.length - most)));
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

/** Says which repository a text is about, unless that is the project's own. */
export function placeInRepository(say: Say, repository: string, text: string): string {
  return repository ? say("inRepository", oneLine(repository), text) : text;
}

function listOnOneLine(say: Say, word: Word, names: readonly string[], tone: Tone, most = MAX_NAMED): Line[] {
  return names.length > 0 ? [{ tone, text: say(word, joinNames(say, names, most)) }] : [];
}

/** Build output changes all the time, so it counts as lost only when its whole directory has gone. */
function isLoss({ generated, gone, modified, deleted }: IgnoredChange): boolean {
  return generated ? gone : modified + deleted > 0;
}

function isDirectory({ path }: IgnoredChange): boolean {
  return path.endsWith("/");
}

function describePlace(say: Say, place: IgnoredChange, wording: Wording): string {
  const counts = new Map<Word, number>();
  for (const kind of KINDS) {
    const word = wording[kind];
    if (place[kind] > 0) counts.set(word, (counts.get(word) ?? 0) + place[kind]);
  }
  const parts = [...counts].map(([word, number]) =>
    isDirectory(place) ? say("counted", groupDigits(number), say(word)) : say(word),
  );
  return `${oneLine(place.path)} (${parts.join(", ")})`;
}

/** A fetch can move hundreds of remote refs, so the user's own come first. */
function describeRefs(say: Say, refs: readonly RefChange[], wording: Wording): string[] {
  const rank = ({ name }: RefChange): number => REF_ORDER.findIndex((start) => name.startsWith(start));
  return refs
    .toSorted((a, b) => rank(a) - rank(b))
    .map((ref) => placeInRepository(say, ref.repository, describeMove(say, ref, wording)));
}

function classifyMove({ before, after }: RefChange): ChangeKind {
  if (!before) return "added";
  return after ? "modified" : "deleted";
}

function describeMove(say: Say, ref: RefChange, wording: Wording): string {
  const { name, before, after } = ref;
  const isDone = wording === DONE;
  const kind = classifyMove(ref);
  if (name === "refs/stash") return `${say("stash")} (${say(wording[kind])})`;
  if (kind !== "modified") return say("refAt", nameRef(say, name), say(wording[kind]), abbreviate(before || after));
  const from = abbreviate(isDone ? before : after);
  const to = abbreviate(isDone ? after : before);
  const isSwitch = name === "HEAD" && !(isCommitId(before) && isCommitId(after));
  if (isSwitch) return say(isDone ? "headSwitched" : "headToSwitch", from, to);
  return `${abbreviate(name)} ${from} → ${to}`;
}

function nameRef(say: Say, name: string): string {
  if (name.startsWith("refs/heads/")) return say("branch", abbreviate(name));
  return name.startsWith("refs/tags/") ? say("tag", abbreviate(name)) : abbreviate(name);
}

/** Returns the changed files that a Run's ending names. What was lost matters most, so it comes first. */
export function pickNamedChanges({ changes }: WorkspaceDiff): FileChange[] {
  return changes.toSorted((a, b) => Number(b.kind === "deleted") - Number(a.kind === "deleted")).slice(0, MAX_NAMED);
}
