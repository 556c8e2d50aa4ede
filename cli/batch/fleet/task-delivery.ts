// Works out where a fleet task delivers, from its own fields in the task file and the flags of the whole batch.
import { Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import type { RepositoryTask } from "./protocol.ts";

const MAX_ID_CHARS = 60;
const DIGEST_CHARS = 6;

/** A task's own `branch` is a whole name, and the batch's is the prefix of each task's. */
export interface DeliveryWishes {
  branch?: string;
  push?: boolean;
  pr?: boolean;
}

export interface BatchFlags extends DeliveryWishes {
  batch?: string;
}

/**
 * The branch's name follows from the task and the batch alone, so the same task never gets a second branch. A task that
 * does not deliver is returned as it is, and so keeps its workflow's id.
 */
export function addDelivery(
  task: RepositoryTask,
  own: DeliveryWishes,
  flags: BatchFlags,
  where: string,
): RepositoryTask {
  const pullRequest = own.pr ?? (own.push !== false && Boolean(flags.pr));
  const pushes = pullRequest || (own.push ?? Boolean(flags.push || flags.pr));
  if (!pushes) {
    if (own.branch || (flags.branch && own.push === undefined))
      throw new Refusal(
        `${where} has a branch that is not pushed, and so would go with its clone. Add --push or --pr.`,
      );
    return task;
  }
  const { batch = "", branch: prefix = "qi" } = flags;
  const words = task.id.toLowerCase().match(/[a-z0-9]+/g) ?? ["task"];
  const digest = sha256(JSON.stringify([batch, task])).slice(0, DIGEST_CHARS);
  const branch = own.branch ?? `${prefix.replace(/\/$/, "")}/${words.join("-").slice(0, MAX_ID_CHARS)}-${digest}`;
  return { ...task, delivery: { branch, pullRequest } };
}
