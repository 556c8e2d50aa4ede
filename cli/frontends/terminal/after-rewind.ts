// Reloads the conversation's state from the kernel after a rewind, because the client may not have the earlier events.

import { asKind } from "../../../proto/domain/run-kinds.ts";
import { ContextUse } from "../../../proto/gen/qi/v1/kernel.ts";
import { listPrompts } from "../../client/conversation.ts";
import { findSession } from "../../client/sessions.ts";
import { notice } from "../../view/entries.ts";
import { oneLine } from "../../view/text.ts";
import type { Timeline } from "../../view/timeline.ts";
import type { Phrase } from "../../view/words/index.ts";
import type { ClientContext } from "./context.ts";

/** If the rewind is the Session's last Run, this also tells the user where the conversation now ends. */
export async function catchUpOnRewind({ qi, ui }: ClientContext, session: string, timeline: Timeline): Promise<void> {
  const { todos, plan } = await findSession(qi, session);
  const outline = await qi.retrying(() => qi.kernel.outline({ session }));
  const { segments, context = ContextUse.create() } = outline;
  timeline.todos = todos;
  timeline.contextTokens ||=
    context.system + context.tools + context.digest + context.user + context.model + context.results;
  const rewind = asKind(timeline.run, "undo")?.rewinds;
  if (!rewind || timeline.run?.run !== segments.at(-1)?.run) return;
  const lastPrompt = listPrompts(outline).at(-1);
  const end: Phrase = lastPrompt
    ? ["conversationEnds", lastPrompt.run, oneLine(lastPrompt.title)]
    : ["conversationEmpty"];
  ui.print(notice(end, "strong"));
  if (plan) ui.print(notice(["planWaits"], "caution"));
  if (rewind.beforeRun) ui.print(notice(["redoRewind"]));
}
