// Nothing happens twice or without leave, and the log tells the truth. These are judged from the log and the journal
// alone, without the core's state.
import assert from "node:assert/strict";
import type { EventBody } from "../../../proto/domain/events.ts";
import type { Effect } from "../../../proto/gen/qi/v1/journal.ts";
import type { Result } from "../../../proto/gen/qi/v1/types.ts";
import { OPEN } from "./runs.ts";

/** With these codes the model is told that the call did not run. */
const NOT_RUN = ["NOT_STARTED", "RUN_STOPPED", "SIBLING_INDETERMINATE"];

export class EffectInvariants {
  readonly #proposed = new Set<string>();
  readonly #started = new Set<string>();
  readonly #acted = new Set<string>();
  readonly #settled = new Map<string, Result>();
  /** The effects that are open, or whose outcome is unknown. */
  readonly #blocking = new Set<string>();
  /** Whether the Run may have any effect, and the one Action that a person has approved. */
  #allowed = { all: true, once: "" };
  /** The Action of the check's latest final run. Its approval also covers the runs that it is compared with. */
  #finalRun = "";
  readonly #comparisons = new Map<string, string>();

  /** The executor is about to make an effect happen. */
  onAct(action: string, record: Effect | undefined) {
    assert(!this.#acted.has(action), `${action} happened twice`);
    assert(this.#started.has(action), `${action} acted before its start was committed`);
    assert(record?.intent, `${action} acted before it was begun`);
    assert(this.#settled.get(action)?.code !== "NOT_STARTED", `${action} acted after the log said that it never would`);
    this.#acted.add(action);
  }

  #isAllowed(action: string) {
    const { all, once } = this.#allowed;
    const approved = this.#comparisons.get(once) ?? once;
    return all || once === action || (approved !== "" && approved === this.#comparisons.get(action));
  }

  onEvent({ $case, value }: EventBody) {
    const { action, tool, result } = value;
    switch ($case) {
      case "runStarted":
      case "runResumed":
      case "runAmended":
        this.#allowed = { all: value.authority === OPEN, once: "" };
        return;
      case "actionAnswered":
        if (value.verdict === "once") this.#allowed.once = action;
        return;
      case "actionProposed":
        assert(!this.#proposed.has(action), `${action} names two Actions`);
        this.#proposed.add(action);
        if (value.check && value.files === "final") this.#finalRun = action;
        else if (value.check) this.#comparisons.set(action, this.#finalRun);
        return;
      case "actionStarted":
        if (tool !== "act") return;
        assert.equal(this.#blocking.size, 0, `${action} started while another effect was open or unknown`);
        assert(this.#isAllowed(action), `${action} started without the person's leave`);
        this.#started.add(action);
        this.#blocking.add(action);
        return;
      case "actionSettled": {
        assert(!this.#settled.has(action), `${action} settled twice`);
        const never = !this.#started.has(action) || NOT_RUN.includes(result.code);
        if (tool === "act" && (never || result.outcome === "completed")) {
          assert.equal(this.#acted.has(action), !never, `the log is wrong about ${action}`);
        }
        this.#settled.set(action, result);
        if (result.outcome !== "indeterminate") this.#blocking.delete(action);
        return;
      }
      case "actionReconciled":
        this.#blocking.delete(action);
        return;
      case "runEnded":
        assert.equal(this.#settled.size, this.#proposed.size, "a Run ended with an open Action");
        return;
    }
  }
}
