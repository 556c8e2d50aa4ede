// Stores the records of a Session's background tasks in the Session's directory.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Task } from "../../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";

export interface TaskRecord extends Omit<Task, "output" | "ports"> {
  /** The note that tells the model how the task ended. */
  ending: string;
  /** Whether `ending` has been reported to the model. */
  told: boolean;
}

/** Loads the records that an earlier executor saved, oldest first. A task that was running then is lost. */
export function loadRecords(directory: string): TaskRecord[] {
  const names = existsSync(directory) ? readdirSync(directory).filter((name) => /^t\d+\.v1$/.test(name)) : [];
  // Comparing lengths first gives numeric order, so t10 comes after t9.
  names.sort((a, b) => a.length - b.length || a.localeCompare(b));
  return names.map((name): TaskRecord => {
    const record: TaskRecord = JSON.parse(readFileSync(join(directory, name), "utf8"));
    return record.state === "running"
      ? { ...record, state: "lost", ending: `[${record.id} was lost when Qi was interrupted, and is not running]` }
      : record;
  });
}

export function saveRecord(directory: string, record: TaskRecord): void {
  writeDurably(join(directory, `${record.id}.v1`), Buffer.from(JSON.stringify(record)));
}

export function outputPath(directory: string, id: string): string {
  return join(directory, `${id}.output`);
}
