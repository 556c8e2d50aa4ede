import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Generate } from "../../proto/gen/qi/v1/gateway.ts";
import type { Preview, Reply, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session/session.ts";
import type { Conversation } from "./conversation.ts";

/** What a model call needs of its Run. */
export interface StepContext {
  readonly peers: Peers;
  readonly session: Session;
  readonly settings: RunStarted;
  readonly conversation: Conversation;
  /** By piece of the conversation, the summaries that a compaction already has, in case it is tried again. */
  readonly summaries: Map<string, Reply>;
  readonly showPreview: (preview: Preview) => void;
  /** Names the model in use, and its key. It waits until a client has given the Run its credentials. */
  currentModel(signal: AbortSignal): Promise<Generate>;
  /** The same for the model that writes summaries. */
  summaryModel(signal: AbortSignal): Promise<Generate>;
  diffWorkspace(signal: AbortSignal): Promise<WorkspaceDiff>;
}
