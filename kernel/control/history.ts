// What each of a Session's Runs changed, folded from events: the material for undo, and for telling
// whether the checks' own files were altered.
import type { RunEnded, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Reversal, Rewind } from "../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { isInConversation } from "../../proto/runtime/rewinds.ts";
import type { Body } from "../core/state.ts";

/** A Run from its start or resumption to its end. */
export interface Stretch {
  /** As last amended. */
  settings: RunStarted;
  /** These four are as its last survey has them. */
  manifest: string;
  between: string;
  problem: string;
  hasSourceChanges: boolean;
  firstSeq: number;
  openingSeq: number;
  resumed: boolean;
  ended?: RunEnded;
  completed: boolean;
  /** An undo that left conflicts. */
  partial: boolean;
  /** The seq of its `run.ended`. */
  endSeq: number;
  /** It was in a worktree that has since been applied or dropped. */
  gone: boolean;
}

export interface Target {
  run: string;
  /** Of the changes to reverse: the Run's, or for a redo those of its undos. */
  manifests: string[];
  /** For a rewind, or the redo of one: the last event of the conversation that is to go on. */
  afterSeq?: number;
}

export class History {
  /** The one that is open. Every Run works there until it is applied or dropped. */
  worktree = "";
  readonly stretches: Stretch[] = [];
  readonly rewinds: Rewind[] = [];

  /** `openingSeq` is that of the first event in the commit that starts a Run, such as a plan's acceptance. */
  add(seq: number, body: Body, openingSeq: number): void {
    const last = this.stretches.at(-1);
    if (body.$case === "runStarted" || body.$case === "runResumed") {
      this.stretches.push({
        settings: body.value,
        manifest: "",
        between: "",
        problem: "",
        hasSourceChanges: false,
        firstSeq: seq,
        openingSeq,
        resumed: body.$case === "runResumed",
        completed: false,
        partial: false,
        endSeq: 0,
        gone: false,
      });
      this.worktree = body.value.worktree || this.worktree;
    } else if (last && body.$case === "runAmended") {
      last.settings = { ...last.settings, options: body.value.options, authority: body.value.authority };
    } else if (body.$case === "sessionForked") {
      this.#closeWorktree();
    } else if (last && body.$case === "workspaceSurveyed") {
      const { manifest, problem, between, changed } = body.value;
      Object.assign(last, { manifest, problem, between, hasSourceChanges: changed > 0 });
    } else if (body.$case === "contextRewound") {
      // The end of its own Run follows in the same commit, and is left behind with the rest.
      this.rewinds.push({ seq: seq + 1, afterSeq: body.value.afterSeq });
    } else if (last && body.$case === "actionSettled") {
      last.partial = Boolean(body.value.result?.conflicts.length || body.value.result?.obstacles.length);
    } else if (last && body.$case === "runEnded") {
      [last.completed, last.endSeq] = [body.value.status === "completed", seq];
      last.ended = { ...body.value, text: "" };
      const closed = last.settings.errand?.closes && last.completed && !last.partial;
      if (closed || last.settings.options?.child) this.#closeWorktree();
    }
  }

  /** Of the last Run, or of a person's own command after it. */
  get settings(): RunStarted | undefined {
    return this.stretches.findLast(({ settings }) => settings.options && !settings.errand?.compacts)?.settings;
  }

  /** The model's last Run that no rewind has left behind. */
  get lastOfModel(): Stretch | undefined {
    return this.stretches.findLast(({ settings, firstSeq }) => !settings.errand && this.isInConversation(firstSeq));
  }

  /** Of a goal's last Run. */
  get pursuing(): RunStarted | undefined {
    return this.stretches.findLast(({ settings, firstSeq }) => settings.pursuit && this.isInConversation(firstSeq))
      ?.settings;
  }

  #closeWorktree(): void {
    this.worktree = "";
    for (const stretch of this.stretches) stretch.gone = stretch.settings.worktree !== "";
  }

  /** Since the user last accepted, oldest first. An undo counts as the user's own edit. A survey
   * adds the live stretch's manifest itself. */
  unaccepted(withLive: boolean): string[] {
    return this.#sinceAccepted()
      .filter(({ endSeq }) => endSeq || withLive)
      .flatMap(({ settings, manifest, between }) => [between, settings.errand ? "" : manifest])
      .filter(Boolean);
  }

  /** What some stretch since then changed is not known. */
  get uncertain(): boolean {
    return this.#sinceAccepted().some(({ endSeq, problem, settings }) => endSeq && problem && !settings.errand);
  }

  #sinceAccepted(): Stretch[] {
    const accepted = this.stretches.findLastIndex(({ settings }) => settings.acceptsChanges);
    return this.stretches.slice(Math.max(accepted, 0));
  }

  /** Where a fork that takes this Run along ends. */
  end(run: string): { run: string; seq: number } {
    const stretch = this.stretches.findLast(({ settings, endSeq }) => endSeq && settings.run === (run || settings.run));
    if (!stretch) throw new Refusal(`The Session has no Run ${run ? `${run} ` : ""}that has ended.`);
    return { run: stretch.settings.run, seq: stretch.endSeq };
  }

  /** Whether an event is part of the conversation, and not of a stretch that a rewind has left behind. */
  isInConversation(seq: number): boolean {
    return isInConversation(this.rewinds, seq);
  }

  /** All that the Session has changed where it works now, its undos included. */
  everything(): Target {
    return { run: "", manifests: manifestsOf(this.#here()) };
  }

  /** That Run, or else the last prompt, and all that came after it. */
  rewindTarget(run: string): Target & { prompt: string } {
    const isWanted = ({ settings, resumed, firstSeq }: Stretch): boolean =>
      !resumed &&
      (run ? settings.run === run : !settings.errand && !settings.carried?.count && this.isInConversation(firstSeq));
    const first = this.stretches.findLast(isWanted);
    if (!first) throw nothingTo("rewind", run);
    const stretches = this.stretches.slice(this.stretches.indexOf(first));
    const elsewhere =
      this.worktree && stretches.find(({ gone, settings, manifest }) => manifest && !gone && !settings.worktree);
    if (elsewhere) throw new Refusal(`${elsewhere.settings.run} came before the worktree. First apply or drop that.`);
    this.#checkNotMidWorktree(first);
    const manifests = manifestsOf(this.#here().filter(({ firstSeq }) => firstSeq >= first.firstSeq));
    const prompt = first.settings.errand?.reverses ? "" : first.settings.prompt;
    return { run: first.settings.run, manifests, afterSeq: Math.max(first.openingSeq - 1, 1), prompt };
  }

  /** Undo goes back one Run at a time, and redo forward again. `viewing` also takes a Run that is undone. */
  target({ run: given, redo, force }: Reversal, viewing: boolean): Target {
    const anywhere = ({ settings }: Stretch): boolean => viewing && Boolean(given || settings.options?.child);
    const here = this.#here(anywhere);
    const undos = undosAmong(here);
    const last = this.stretches.at(-1);
    // Force, straight after an undo that left conflicts, is meant for those.
    const wanted = given || (force && last?.partial && last.settings.errand?.reverses) || "";
    if (redo) return this.#redoTarget(undos, wanted);
    const changing = here.filter(
      ({ settings, manifest, problem }) => !settings.errand?.reverses && (manifest || problem),
    );
    // A rewind also takes back the undos that it goes back over.
    const holds = ({ completed, firstSeq }: Stretch): boolean => completed && this.isInConversation(firstSeq);
    const isOpen = ({ settings, firstSeq }: Stretch): boolean =>
      this.isInConversation(firstSeq) && !undos.get(settings.run)?.some(holds);
    const candidates = changing.filter((stretch) =>
      wanted ? stretch.settings.run === wanted : viewing || isOpen(stretch),
    );
    const run = ((viewing && candidates.findLast(({ hasSourceChanges }) => hasSourceChanges)) || candidates.at(-1))
      ?.settings.run;
    if (!run) throw nothingTo(viewing ? "show" : "undo", wanted);
    return { run, manifests: manifestsOf(changing.filter(({ settings }) => settings.run === run)) };
  }

  /** A worktree's changes were applied as one, so they go back as one. */
  #checkNotMidWorktree(first: Stretch): void {
    const before = this.stretches.slice(0, this.stretches.indexOf(first));
    const earlier = before.slice(before.findLastIndex(({ gone }) => !gone) + 1);
    const closing = this.stretches.slice(before.length).find(({ gone }) => !gone);
    if (!first.gone || !closing?.manifest || !earlier.some(({ manifest }) => manifest)) return;
    const remedy = `To go back to before all of it, rewind with: --run ${earlier[0]?.settings.run}`;
    throw new Refusal(
      `${first.settings.run} was in a worktree whose changes have since been applied together. ${remedy}`,
    );
  }

  #redoTarget(undos: Map<string, Stretch[]>, wanted: string): Target {
    const runOf = ([first]: Stretch[]): string => first?.settings.errand?.reverses ?? "";
    const stretches = [...undos.values()].findLast((each) => runOf(each) === (wanted || runOf(each)));
    if (!stretches) throw nothingTo("redo", wanted);
    const run = runOf(stretches);
    const rewind = stretches.find(({ settings, completed }) => completed && settings.errand?.rewinds);
    if (!rewind) return { run, manifests: manifestsOf(stretches) };
    const hasGoneOn = this.stretches.some(({ firstSeq, settings }) => firstSeq > rewind.firstSeq && !settings.errand);
    if (hasGoneOn) {
      const remedy = `To go back to before the rewind, rewind again, with: --run ${rewind.settings.run}`;
      throw new Refusal(`The conversation has gone on since it was rewound. ${remedy}`);
    }
    return { run, manifests: manifestsOf(stretches), afterSeq: rewind.firstSeq - 1 };
  }

  /** The stretches that worked where the Session works now, and those that `also` takes. */
  #here(also: (stretch: Stretch) => boolean = () => false): Stretch[] {
    return this.stretches.filter(
      (stretch) => also(stretch) || (!stretch.gone && Boolean(stretch.settings.worktree) === Boolean(this.worktree)),
    );
  }
}

/**
 * By Run, its undos since it was last resumed or redone, and apart from those the rewinds to before it. What was
 * taken back last comes last.
 */
function undosAmong(stretches: readonly Stretch[]): Map<string, Stretch[]> {
  const undos = new Map<string, Stretch[]>();
  let lastPromptSeq = 0;
  for (const stretch of stretches) {
    const { errand, run } = stretch.settings;
    if (!errand) lastPromptSeq = stretch.firstSeq;
    if (errand && !errand.reverses) continue;
    const key = errand?.rewinds ? `before ${errand.reverses}` : (errand?.reverses ?? run);
    const earlier = (undos.get(key) ?? []).filter(({ firstSeq }) => !errand?.rewinds || firstSeq > lastPromptSeq);
    if (!errand?.redo || (stretch.completed && !stretch.partial)) undos.delete(key);
    if (errand && !errand.redo) undos.set(key, [...earlier, stretch]);
  }
  return undos;
}

function manifestsOf(stretches: readonly Stretch[]): string[] {
  const blind = stretches.find(({ problem, manifest }) => problem && !manifest);
  if (blind) throw new Refusal(`What ${blind.settings.run} changed is not known: ${blind.problem}`);
  return stretches.flatMap(({ manifest }) => manifest || []);
}

function nothingTo(verb: string, run: string): Refusal {
  return new Refusal(`There is nothing to ${verb}${run ? ` for ${run}. The Runs' ids are in: qi sessions show` : "."}`);
}
