// OpenCode's revert is Qi's rewind, which takes back both the files and the conversation. Its clients hide the messages
// from a Session's `revert` on, and expect them back on a redo, until another message follows.
import { isInConversation } from "../../../../proto/domain/rewinds.ts";
import type { Reversal, SessionOutline, SessionOutlineSegment } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Comparison } from "../../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import type { Connection } from "../../../client/client.ts";
import { findSession, readStoredEvents } from "../../../client/sessions.ts";
import { runUndo } from "../../../client/undo.ts";
import { joinNames } from "../../../view/changes.ts";
import { oneLine } from "../../../view/text.ts";
import { describeNonSourceChanges, describeUncertain, explainObstacles } from "../../../view/undo.ts";
import { sayInEnglish } from "../../../view/words/index.ts";
import { HttpError } from "../http.ts";
import { namePromptMessage } from "./message-ids.ts";
import { MessageTranslator, type MessageWithParts } from "./messages.ts";

type Outline = Pick<SessionOutline, "segments" | "rewinds">;

const MAX_NAMED_FILES = 5;

/**
 * Returns a predicate for whether an event was in the conversation before the latest rewinds and redos. The latest are
 * those that no other Run has followed.
 */
function createWasInConversation({ segments, rewinds }: Outline): (seq: number) => boolean {
  const rewindSegments = new Set(rewinds.map(({ seq }) => segments.findLast(({ firstSeq }) => firstSeq < seq)));
  const lastOtherRun = segments.findLastIndex((segment) => !rewindSegments.has(segment));
  const endSeq = segments[lastOtherRun + 1]?.firstSeq ?? Infinity;
  const earlier = rewinds.filter(({ seq }) => seq < endSeq);
  return (seq) => seq < endSeq && isInConversation(earlier, seq);
}

/** Lists, oldest first, the Runs that a client can bring back with a redo. */
export function listRevertedRuns(outline: Outline): SessionOutlineSegment[] {
  const wasInConversation = createWasInConversation(outline);
  const { segments, rewinds } = outline;
  return segments.filter(({ firstSeq }) => wasInConversation(firstSeq) && !isInConversation(rewinds, firstSeq));
}

/** Splits the messages that a client may have into those before the Session's revert, and the rest. */
export async function readRevertedMessages(
  qi: Connection,
  session: string,
  workspace: string,
): Promise<{ kept: MessageWithParts[]; reverted: MessageWithParts[] }> {
  const outline = await readOutline(qi, session);
  const wasInConversation = createWasInConversation(outline);
  const translator = new MessageTranslator(session, workspace, Infinity);
  for await (const { events } of readStoredEvents(qi, session)) {
    for (const event of events) if (wasInConversation(event.seq)) translator.add(event);
  }
  const kept = translator.messages;
  const messageID = findRevert(session, outline)?.messageID;
  const index = kept.findIndex(({ info }) => info.id === messageID);
  const reverted = index < 0 ? [] : kept.splice(index);
  return { kept, reverted };
}

export function findRevert(session: string, outline: Outline): { messageID: string } | undefined {
  const [first] = listRevertedRuns(outline);
  return first && { messageID: namePromptMessage(session, first.request, first.firstSeq) };
}

export function readOutline(qi: Connection, session: string): Promise<SessionOutline> {
  return qi.retrying(() => qi.kernel.outline({ session }));
}

/**
 * Goes back, or forward, to just before a prompt. Without `messageID` it brings back all that was reverted. Returns
 * what the user should be told, which is empty if no file was concerned.
 */
export async function revertTo(
  qi: Connection,
  session: string,
  messageID: string | undefined,
  { mayWrite }: { mayWrite: boolean },
): Promise<string[]> {
  const outline = await readOutline(qi, session);
  const target = outline.segments.find((each) => namePromptMessage(session, each.request, each.firstSeq) === messageID);
  if (messageID && !target) throw new Refusal("Qi can only go back to before a prompt that started a Run.");
  let reverted = listRevertedRuns(outline);
  if (!target && reverted.length === 0) throw new Refusal("There is nothing to redo.");
  const report: string[] = [];
  // A redo reverses one rewind, which has taken back at least one Run.
  for (let redosLeft = reverted.length; redosLeft > 0; redosLeft--) {
    const [first] = reverted;
    if (!first || (target && target.firstSeq <= first.firstSeq)) break;
    report.push(...(await reverse(qi, session, { run: first.run, redo: true }, mayWrite)));
    reverted = listRevertedRuns(await readOutline(qi, session));
  }
  if (target && target.run !== reverted[0]?.run)
    report.push(...(await reverse(qi, session, { run: target.run, rewind: true }, mayWrite)));
  return report;
}

async function reverse(qi: Connection, id: string, reversal: Partial<Reversal>, mayWrite: boolean): Promise<string[]> {
  const session = await findSession(qi, id);
  const preview = await qi.retrying(() => qi.kernel.compare({ session: id, reversal }));
  const changesFiles = preview.changes.length > 0 || describeNonSourceChanges(sayInEnglish, preview).length > 0;
  if (changesFiles && !mayWrite) {
    const command = reversal.redo ? `qi redo ${id}` : `qi rewind ${id} --run ${reversal.run}`;
    throw new HttpError(403, `That would change files, and this server may not write. In a terminal: ${command}`);
  }
  // `onlyAt` makes the kernel refuse if another client has added to the Session since the preview.
  const { conflicts, obstacles } = await runUndo(qi, session, { reversal, onlyAt: session.seq }, () => {});
  return describeReversal({ ...preview, conflicts, obstacles }, reversal.redo ? "/undo" : "/redo");
}

/** The client asks for no confirmation, so this says afterwards what `qi rewind` would have listed first. */
export function describeReversal(done: Comparison, reverseCommand: string): string[] {
  const say = sayInEnglish;
  const name = (paths: readonly string[]): string =>
    joinNames(
      say,
      paths.map((path) => oneLine(path)),
      MAX_NAMED_FILES,
    );
  const conflicts = new Set(done.conflicts);
  const restored = done.changes.map(({ path }) => path).filter((path) => !conflicts.has(path));
  const lines: string[] = [];
  if (restored.length > 0) lines.push(`Restored: ${name(restored)}`);
  if (conflicts.size > 0) lines.push(`Changed since, and so kept as they are: ${name(done.conflicts)}`);
  if (done.unrestorable.length > 0) lines.push(`Not restored: ${name(done.unrestorable)}`);
  const notes = [...describeNonSourceChanges(say, done), ...describeUncertain(say, done.uncertain, reverseCommand)];
  const obstacles = explainObstacles(say, done.obstacles, { name: "--force", isOn: false });
  return [...lines, ...notes.map(({ text }) => text), ...obstacles];
}
