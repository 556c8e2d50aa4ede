// Sends the home's notices, one at a time. Each is stored before it is sent, and the executor ignores one that it has
// had before, so a crash of the kernel neither loses a notice nor repeats it.
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import { Notice } from "../../proto/gen/qi/v1/notices.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { errorMessage, isRefusal, logError } from "../../proto/rpc/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import type { Peers } from "../peers.ts";
import { HOME_NOTICES, readNoticeTarget } from "../run/notice-target.ts";
import type { InboxStore } from "../store/inbox.ts";
import { DAY_MS, mayInterrupt } from "./interruptions.ts";

const RETRY_MS = 5000;

export class Notifier {
  isSending = false;
  readonly #peers: Peers;
  readonly #store: InboxStore;

  /** Sends the notices that the last kernel left. */
  constructor(peers: Peers, store: InboxStore) {
    this.#peers = peers;
    this.#store = store;
    void this.#sendAll();
  }

  /** Call this with each new summary of a Session. Each end of a Run makes one notice, however often it is seen. */
  addForSession({ id, status, reason, outcome, watcher, workspace, title }: SessionSummary): void {
    if (status === "running" || !outcome?.notifies) return;
    const { endedAtMs, verified, text: message, delivery } = outcome;
    const ending = { status, reason, verified, message, pullRequest: delivery?.pullRequest };
    this.add(Notice.create({ key: `${id} ${endedAtMs}`, session: id, watcher, workspace, title, ...ending }));
  }

  add(notice: Notice): void {
    failpoint("at a notice", "before it is stored");
    this.#store.addNotice(notice);
    failpoint("at a notice", "after it is stored");
    void this.#sendAll();
  }

  async #sendAll(): Promise<void> {
    if (this.isSending) return;
    this.isSending = true;
    for (let notice = this.#store.findPendingNotice(); notice; notice = this.#store.findPendingNotice()) {
      await this.#send(notice).catch((error: unknown) => {
        logError(error, { session: notice?.session ?? "" });
        return sleep(RETRY_MS);
      });
    }
    this.isSending = false;
  }

  async #send(notice: Notice): Promise<void> {
    const target = await readNoticeTarget(this.#peers);
    const atMs = Date.now();
    if (!target || !mayInterrupt(target, this.#store.listSendingTimes(atMs - DAY_MS), atMs)) {
      this.#store.closeNotice(notice.key);
      return;
    }
    const request = { owner: HOME_NOTICES, target, notice };
    const problem = await retryWhileUnavailable(() => this.#peers.executor.sendNotice(request)).then(
      () => "",
      (error: unknown) => {
        if (!isRefusal(error)) throw error;
        return errorMessage(error);
      },
    );
    failpoint("at a notice", "after it is sent");
    this.#store.closeNotice(notice.key, { atMs, problem });
  }
}
