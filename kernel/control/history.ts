// What each of a Session's Runs changed, folded from events: the material for undo, and for telling
// whether the checks' own files were altered.
import type { Errand, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Reversal } from "../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Body } from "../core/state.ts";

/** A Run from its start or resumption to its end. */
interface Stretch {
  settings: RunStarted;
  manifest: string;
  problem: string;
  completed: boolean;
  /** The seq of its `run.ended`. */
  endSeq: number;
}

export interface Target {
  /** The model's Run, as people know it. */
  run: string;
  /** The Run whose changes are reversed: that one, or for a redo its undo. */
  reverses: string;
  manifests: string[];
}

export class History {
  readonly #stretches: Stretch[] = [];

  add(seq: number, body: Body): void {
    const last = this.#stretches.at(-1);
    if (body.$case === "runStarted" || body.$case === "runResumed") {
      this.#stretches.push({ settings: body.value, manifest: "", problem: "", completed: false, endSeq: 0 });
    } else if (last && body.$case === "workspaceSurveyed") {
      [last.manifest, last.problem] = [body.value.manifest, body.value.problem];
    } else if (last && body.$case === "runEnded") {
      [last.completed, last.endSeq] = [body.value.status === "completed", seq];
    }
  }

  /** Since the user last accepted, oldest first. A survey adds the live stretch's own. */
  unaccepted(withLive: boolean): string[] {
    const since = Math.max(
      this.#stretches.findLastIndex(({ settings }) => settings.accepts),
      0,
    );
    return this.#stretches
      .slice(since)
      .flatMap(({ manifest, endSeq }) => (manifest && (endSeq || withLive) ? manifest : []));
  }

  /** Where a fork that takes this Run along ends. */
  end(run: string): { run: string; seq: number } {
    const stretch = this.#stretches.findLast(
      ({ settings, endSeq }) => endSeq && settings.run === (run || settings.run),
    );
    if (!stretch) throw new Refusal(`The Session has no Run ${run ? `${run} ` : ""}that has ended.`);
    return { run: stretch.settings.run, seq: stretch.endSeq };
  }

  /** Undo goes back one Run at a time, and redo forward again. `viewing` also takes a Run that is undone. */
  target({ run: wanted, redo }: Reversal, viewing: boolean): Target {
    const undone = new Map<string, string>();
    for (const { settings, completed } of this.#stretches) {
      const { errand, run } = settings;
      if (errand && !completed) continue;
      if (errand && !errand.redo) undone.set(errand.reverses, run);
      else undone.delete(errand ? (this.#errandOf(errand.reverses)?.reverses ?? "") : run);
    }
    const candidates = this.#stretches.filter(
      ({ settings, manifest, problem }) => !settings.errand && (manifest || problem),
    );
    const open = candidates.map(({ settings }) => settings.run).filter((run) => viewing || wanted || !undone.has(run));
    const run = (redo ? [...undone.keys()] : open).findLast((each) => each === (wanted || each));
    if (!run)
      throw new Refusal(
        `There is nothing to ${viewing ? "show" : redo ? "redo" : "undo"}${wanted && ` for ${wanted}`}.`,
      );
    const reverses = (redo && undone.get(run)) || run;
    const stretches = this.#stretches.filter(({ settings }) => settings.run === reverses);
    const blind = stretches.find(({ problem }) => problem);
    if (blind) throw new Refusal(`What ${run} changed is not known: ${blind.problem}`);
    return { run, reverses, manifests: stretches.flatMap(({ manifest }) => manifest || []) };
  }

  #errandOf(run: string): Errand | undefined {
    return this.#stretches.find(({ settings }) => settings.run === run)?.settings.errand;
  }
}
