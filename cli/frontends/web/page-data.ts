// The types of the data that the workbench's routes send to its page.
import type { CheckSummary } from "../../../proto/gen/qi/v1/checks.ts";
import type { Inbox, SessionDetail, SessionOutline, SessionSummary } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Goal, LeaseCapability, Memory, Plan, Question, Wants } from "../../../proto/gen/qi/v1/types.ts";
import type { Watcher } from "../../../proto/gen/qi/v1/watchers.ts";
import type { ActionView } from "../../client/actions.ts";
import type { Language } from "../../client/problem-words/index.ts";

export interface HomeData {
  language: Language | undefined;
  /** The server was started with --control, and the page has that token. */
  canControl: boolean;
  /** How many entries of the inbox need the user. */
  needsYou: number;
  projects: Project[];
}

export interface InboxData extends Inbox {
  /** The live Runs that need nobody, and so are not among the entries. */
  running: SessionSummary[];
}

/** The first Sessions of a list or of a search, and how many there are in all. */
export interface SessionList {
  rows: { session: SessionSummary; seq?: number; excerpt?: string }[];
  count: number;
}

/**
 * What the user can decide about a Session now. `adds` is what a yes would add to the Run's grants, and `isOnHost`
 * means that the Run has no sandbox. A "question" comes from a live Run, and a "parkedQuestion" has parked its Run.
 */
export type Choice =
  | { kind: "none" }
  | { kind: "steer" }
  | { kind: "question"; action: ActionView }
  | { kind: "approval"; action: ActionView; adds: Wants; isOnHost: boolean }
  | { kind: "plan"; plan: Plan; adds: Wants }
  | { kind: "review"; checks: CheckSummary[]; goal: Goal | undefined }
  | { kind: "parkedQuestion"; question: Question | undefined }
  | { kind: "resume"; adds: Wants };

export interface Pending {
  choice: Choice;
  /** The last event of the log. A resumption is refused if the log has gone on since. */
  seq: number;
  /** The flags that `qi web` would need for the page to say yes. If there are any, the page can only say no. */
  lackingFlags: string[];
}

/** What the page asks for, in the body of a POST. */
export type Command =
  | { kind: "steer"; text: string }
  | { kind: "cancel" }
  | { kind: "reply"; action: string; text: string }
  | { kind: "approve"; action: string; verdict: "once" | "session" }
  | { kind: "refuse"; action: string; text: string }
  | { kind: "resume"; seq: number; accept: boolean; text: string }
  | { kind: "rejectPlan"; revision: string };

export interface Project {
  id: string;
  workspace: string;
  sessions: number;
  /** How many Sessions are running and do not need the user. Child Sessions are not counted. */
  live: number;
  needsYou: number;
}

export interface ProjectDetail extends Project {
  goals: { session: string; goal: Goal }[];
  watchers: (Omit<Watcher, "options" | "secrets" | "desktop"> & { allow: LeaseCapability[] })[];
  memories: Memory[];
}

export type SessionPageData = SessionSummary &
  Omit<SessionDetail, "summary" | "lastRun" | "options" | "goalOptions"> &
  Pick<SessionOutline, "segments">;
