// The types of the data that the workbench's routes send to its page.
import type { SessionDetail, SessionOutline, SessionSummary } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Goal, LeaseCapability, Memory } from "../../../proto/gen/qi/v1/types.ts";
import type { Watcher } from "../../../proto/gen/qi/v1/watchers.ts";

export interface Project {
  id: string;
  workspace: string;
  sessions: number;
  live: number;
  parked: number;
}

export interface ProjectDetail extends Project {
  goals: { session: string; goal: Goal }[];
  watchers: (Omit<Watcher, "options" | "secrets" | "desktop"> & { allow: LeaseCapability[] })[];
  memories: Memory[];
}

export type SessionPageData = SessionSummary &
  Omit<SessionDetail, "summary" | "lastRun" | "options" | "goalOptions"> &
  Pick<SessionOutline, "segments">;
