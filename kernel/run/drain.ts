// Brings all Runs to rest before another build takes over, so that stopping the services loses no command and no reply.
import { EventEmitter, once } from "node:events";
import { onSupervisorRequest, reportToSupervisor } from "../../proto/rpc/serve.ts";
import type { Command } from "../core/commands.ts";

const POLL_MS = 50;

export class Drain {
  #state: "off" | "draining" | "drained" = "off";
  #poll: NodeJS.Timeout | undefined;
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  constructor(areAllAtRest: () => boolean) {
    const reportIfAtRest = (): void => {
      if (this.#state !== "draining" || !areAllAtRest()) return;
      this.#state = "drained";
      reportToSupervisor({ kind: "drained" });
    };
    onSupervisorRequest("drain", () => {
      this.#state = "draining";
      this.#poll ??= setInterval(reportIfAtRest, POLL_MS);
    });
    onSupervisorRequest("resume", () => {
      this.#state = "off";
      clearInterval(this.#poll);
      this.#poll = undefined;
      this.#emitter.emit("resume");
    });
  }

  /**
   * Whether the command has to wait. A Step that has begun is finished. Once the supervisor has been told that all Runs
   * are at rest, nothing at all may start.
   */
  holds({ kind }: Command): boolean {
    return this.#state === "drained" || (this.#state === "draining" && kind === "generate");
  }

  async awaitResume(signal: AbortSignal): Promise<void> {
    await once(this.#emitter, "resume", { signal });
  }
}
