// Drives the real core, the real journal transitions and the kernel's real reading of them through a
// seeded schedule of crashes and of lost, late and doubled messages. The driver and the executor are
// modelled here, each in a few lines; the kill matrix holds the real ones to the same promises.
import assert from "node:assert/strict";
import { begin, resolve, settle } from "../../journal/transitions.ts";
import { apply } from "../../kernel/core/apply.ts";
import type { Command } from "../../kernel/core/commands.ts";
import { commitMayWait, decide } from "../../kernel/core/decide.ts";
import type { Input } from "../../kernel/core/record.ts";
import { type EventBody, INITIAL, liveRun, type State } from "../../kernel/core/state.ts";
import { knownResult } from "../../kernel/run/recover.ts";
import { ContextCompacted, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import { type Effect, Intent } from "../../proto/gen/qi/v1/journal.ts";
import {
  Authority,
  Decision,
  ModelFault,
  PreparedCall,
  Reply,
  Result,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import { random } from "../support/random.ts";

/** Orderings broken on purpose, to show that the invariants notice. */
export const SABOTAGES = [
  "dispatch before commit",
  "act before begun",
  "no tombstone",
  "rerun the unknown",
  "stale grant",
] as const;
export type Sabotage = (typeof SABOTAGES)[number];

const FAULTY_MOVES = 60;
const DONE = Result.create({ outcome: "completed" });
const UNKNOWN = Result.create({ outcome: "indeterminate", code: "EXECUTOR_LOST" });
const STOPPED = Result.create({ outcome: "cancelled", code: "CANCELLED" });
const [READ, EFFECT] = [PreparedCall.create({ capability: "read" }), PreparedCall.create({ capability: "execute" })];
const [GRANTED, DENIED] = [Decision.create({ grant: {} }), Decision.create({ denial: { code: "NO" } })];
const WANTED = Decision.create({ denial: { code: "NO", wants: {} } });
/** The modelled broker grants an effect under the first, and asks under the second. */
const [OPEN, CLOSED] = [Authority.create({ leases: [{}] }), Authority.create()];
const COMPACTED: EventBody = { $case: "contextCompacted", value: ContextCompacted.create() };
const TOOLS = { system: "", tools: [{ name: "look", capability: "read" }] };
const SETTINGS = RunStarted.create({
  options: { maxSteps: 4, maxActionsPerStep: 3, attended: true },
  authority: OPEN,
  checks: [{ name: "c", always: true, call: { tool: "act" } }],
});

interface Message {
  deliver(): void;
  /** What its sender does on hearing that it may be lost. */
  lost(): void;
}

type Answer = (input: Input) => void;

interface Work {
  waiters: Answer[];
  cancelled?: boolean;
  acted?: boolean;
}

class World {
  readonly log: EventBody[] = [];
  readonly journal = new Map<string, Effect>();
  readonly wire: Message[] = [];
  readonly acted = new Set<string>();
  kernel = { state: INITIAL, unwritten: [] as EventBody[], underWay: new Map<string, object>() };
  executor = { incarnation: 1, atWork: new Map<string, Work>() };
  calm = false;
  readonly #started = new Set<string>();
  readonly #settled = new Map<string, Result>();
  readonly #blocking = new Set<string>();
  readonly #proposed = new Set<string>();
  /** By the log alone: whether the Run may have effects, and the Action that a person has approved. */
  #allowed = { all: true, once: "" };
  #requests = 0;

  constructor(
    readonly pick: (below: number) => number,
    readonly sabotage?: Sabotage,
  ) {}

  // The kernel.

  submit(input: Input) {
    const { kernel } = this;
    if (this.sabotage === "stale grant" && input.kind === "decided") input.amendments = kernel.state.run?.amendments;
    const { state, events, commands } = decide(kernel.state, input);
    kernel.state = state;
    kernel.unwritten.push(...events);
    const early = this.sabotage === "dispatch before commit" && input.kind === "decided";
    if (!commitMayWait(input, commands) && !early) this.#commit(kernel.unwritten.splice(0));
    for (const key of kernel.underWay.keys())
      if (!commands.some((command) => command.key === key)) kernel.underWay.delete(key);
    for (const command of commands) {
      if (kernel.underWay.has(command.key)) continue;
      kernel.underWay.set(command.key, command);
      // An answer that is late or doubled still reaches the core, which has to see through it.
      const hear: Answer = (answer) => {
        if (kernel !== this.kernel) return;
        if (kernel.underWay.get(command.key) === command) kernel.underWay.delete(command.key);
        this.submit(answer);
      };
      const lost = () => hear({ kind: "wake" });
      const answer: Answer = (news) => void this.wire.push({ deliver: () => hear(news), lost });
      this.wire.push({ deliver: () => this.#serve(command, answer, lost), lost });
    }
  }

  replay(): State {
    return this.log.reduce(apply, INITIAL);
  }

  crashKernel() {
    if (this.kernel.unwritten.length === 0)
      assert.deepEqual(this.replay(), this.kernel.state, "the log does not replay to the state");
    this.kernel = { state: this.replay(), unwritten: [], underWay: new Map() };
    this.submit({ kind: "wake" });
  }

  // The other services.

  #serve(command: Command, answer: Answer, lost: () => void) {
    const { key } = command;
    switch (command.kind) {
      case "generate": {
        if (!this.calm && this.pick(8) === 0)
          return answer({ kind: "faulted", key, fault: ModelFault.create({ kind: "transient" }) });
        if (!this.calm && this.pick(8) === 0)
          return answer({ kind: "faulted", key, fault: ModelFault.create({ kind: "overflow" }) });
        if (!this.calm && this.pick(8) === 0) return answer({ kind: "tended", key, events: [COMPACTED] });
        const calls = Array.from({ length: this.calm ? 0 : this.pick(5) }, () => ({
          tool: this.pick(3) ? "act" : "look",
        }));
        return answer({
          kind: "replied",
          key,
          reply: Reply.create({ calls, text: !this.calm && this.pick(8) === 0 ? "" : "done" }),
        });
      }
      case "authorize": {
        const prepared = command.call.tool === "look" ? READ : EFFECT;
        return answer({
          kind: "decided",
          action: command.action,
          prepared,
          amendments: command.amendments,
          decision:
            !this.calm && this.pick(10) === 0
              ? DENIED
              : prepared === READ || command.authority?.leases.length
                ? GRANTED
                : WANTED,
        });
      }
      case "await":
        return this.#answer(command.action);
      case "execute":
        return command.prepared === READ
          ? answer({ kind: "settled", action: command.action, result: DONE })
          : this.#execute(command.action, answer);
      case "recover": {
        const { action } = command;
        const effect = resolve(this.journal.get(action), action, 0);
        if (this.sabotage !== "no tombstone") this.journal.set(action, effect);
        const result = knownResult(effect);
        if (result) return answer({ kind: "settled", action, result });
        return void this.wire.push({ deliver: () => this.#recover(action, answer), lost });
      }
      case "cancel": {
        const work = this.executor.atWork.get(command.action);
        if (work) work.cancelled = true;
        return answer({ kind: "wake" });
      }
      case "survey":
        return answer({ kind: "surveyed", key, workspaceDiff: WorkspaceDiff.create() });
    }
  }

  #execute(action: string, answer: Answer) {
    const { executor } = this;
    if (executor.atWork.get(action)?.waiters.push(answer)) return;
    const work: Work = { waiters: [answer] };
    executor.atWork.set(action, work);
    if (this.sabotage === "act before begun") this.#act(action, work);
    const intent = Intent.create({ incarnation: String(executor.incarnation) });
    this.#askJournal(
      action,
      (record) => begin(record, action, intent, 0),
      (effect) => {
        if (effect.state !== "begun" || effect.intent?.incarnation !== intent.incarnation)
          return this.#finish(action, work, effect.result);
        if (!work.cancelled && !work.acted) this.#act(action, work);
        this.#askJournal(
          action,
          (record) => settle(record, action, work.cancelled ? STOPPED : DONE, 0),
          ({ result }) => this.#finish(action, work, result),
        );
      },
    );
  }

  #recover(action: string, answer: Answer) {
    if (this.executor.atWork.get(action)?.waiters.push(answer)) return;
    const work: Work = { waiters: [answer] };
    this.executor.atWork.set(action, work);
    if (this.sabotage === "rerun the unknown") this.#act(action, work);
    this.#askJournal(
      action,
      (record) => settle(record, action, work.acted ? DONE : UNKNOWN, 0),
      ({ result }) => this.#finish(action, work, result),
    );
  }

  /** Sent again until it is answered, and answered once. A dead executor's request can still arrive. */
  #askJournal(action: string, transition: (record?: Effect) => Effect, then: (effect: Effect) => void) {
    const { executor } = this;
    let answered = false;
    const lost = () => void (executor === this.executor && !answered && this.wire.push(request));
    const request: Message = {
      lost,
      deliver: () => {
        const effect = transition(this.journal.get(action));
        this.journal.set(action, effect);
        const deliver = () => {
          if (executor !== this.executor || answered) return;
          answered = true;
          then(effect);
        };
        this.wire.push({ deliver, lost });
      },
    };
    this.wire.push(request);
  }

  #finish(action: string, work: Work, result?: Result) {
    this.executor.atWork.delete(action);
    for (const answer of work.waiters) answer(result ? { kind: "settled", action, result } : { kind: "wake" });
  }

  crashExecutor() {
    const dead = this.executor;
    this.executor = { incarnation: dead.incarnation + 1, atWork: new Map() };
    for (const { waiters } of dead.atWork.values()) for (const answer of waiters) answer({ kind: "wake" });
  }

  // A person.

  amend(authority: Authority) {
    const options = { ...SETTINGS.options, keySlot: `m${this.pick(2)}` };
    this.submit({ kind: "amend", amendment: { options, authority, briefing: "" } });
  }

  #answer(action: string) {
    const run = liveRun(this.kernel.state);
    if (!run?.actions.some(({ id, asked, result }) => id === action && asked && !result)) return;
    const verdict = (["once", "session", "refused"] as const)[this.calm ? 1 : this.pick(3)];
    const answer = { action, verdict, text: "", authority: verdict === "once" ? OPEN : undefined };
    const amendment =
      verdict === "session" ? { options: run.settings.options, authority: OPEN, briefing: "" } : undefined;
    this.submit({ kind: "answer", answer, amendment });
  }

  /** Does what the last line would say, or else starts a Run. */
  carryOn(reconcile: boolean) {
    const { run, unreconciled } = this.kernel.state;
    if (reconcile) for (const action of unreconciled) this.submit({ kind: "reconcile", action, outcome: "failed" });
    const resume = reconcile && run !== undefined && run.ended?.status !== "completed";
    const preamble = [{ $case: "contextCheckpointed", value: TOOLS }] as EventBody[];
    const authority = this.pick(3) ? OPEN : CLOSED;
    this.submit({
      kind: "start",
      settings: { ...SETTINGS, authority, request: String(++this.#requests) },
      resume,
      preamble,
    });
  }

  // The invariants, checked at each move that could break one.

  #act(action: string, work: Work) {
    assert(!this.acted.has(action), `${action} happened twice`);
    assert(this.#started.has(action), `${action} acted before its start was committed`);
    assert(this.journal.get(action)?.intent, `${action} acted before it was begun`);
    assert(this.#settled.get(action)?.code !== "NOT_STARTED", `${action} acted after the log said that it never would`);
    this.acted.add(action);
    work.acted = true;
  }

  #commit(events: EventBody[]) {
    for (const body of events) {
      this.log.push(body);
      const { action, tool, result } = body.value as { action: string; tool?: string; result: Result };
      if (body.$case === "runStarted" || body.$case === "runResumed" || body.$case === "runAmended")
        this.#allowed = { all: body.value.authority === OPEN, once: "" };
      else if (body.$case === "actionAnswered" && body.value.verdict === "once") this.#allowed.once = action;
      else if (body.$case === "actionProposed") {
        assert(!this.#proposed.has(action), `${action} names two Actions`);
        this.#proposed.add(action);
      } else if (body.$case === "actionStarted" && tool === "act") {
        assert.equal(this.#blocking.size, 0, `${action} started while another effect was open or unknown`);
        assert(this.#allowed.all || this.#allowed.once === action, `${action} started without the person's leave`);
        this.#started.add(action);
        this.#blocking.add(action);
      } else if (body.$case === "actionSettled") {
        assert(!this.#settled.has(action), `${action} settled twice`);
        const never = !this.#started.has(action) || result.code === "NOT_STARTED";
        if (tool === "act" && (never || result.outcome === "completed"))
          assert.equal(this.acted.has(action), !never, `the log is wrong about ${action}`);
        this.#settled.set(action, result);
        if (result.outcome !== "indeterminate") this.#blocking.delete(action);
      } else if (body.$case === "actionReconciled") this.#blocking.delete(action);
      else if (body.$case === "runEnded")
        assert.equal(this.#settled.size, this.#proposed.size, "a Run ended with an open Action");
    }
  }
}

function faultyMove(world: World) {
  const { pick, wire } = world;
  const roll = pick(100);
  const run = liveRun(world.kernel.state);
  if (!run && roll < 50) return world.carryOn(pick(2) === 0);
  if (roll < 4) return world.crashKernel();
  if (roll < 8) return world.crashExecutor();
  if (roll < 9) return world.submit({ kind: "stop", how: { status: "cancelled", reason: "no_reason", message: "" } });
  if (roll < 10 && run && !run.stopping) return world.submit({ kind: "steer", text: "also" });
  if (roll > 96 && run && !run.stopping) return world.amend(pick(3) ? CLOSED : OPEN);
  const index = pick(wire.length);
  const message = wire[index];
  // A dead broker, journal or gateway is its messages being lost: none keeps anything in memory that counts.
  if (roll < 14) return message?.lost();
  if (roll < 20) return message?.deliver();
  wire.splice(index, 1);
  return roll < 25 ? message?.lost() : message?.deliver();
}

function drain(world: World) {
  for (let moves = 0; world.wire.length > 0; moves += 1) {
    assert(moves < 10_000, "the Session never comes to rest");
    world.wire.splice(world.pick(world.wire.length), 1)[0].deliver();
  }
  assert(!liveRun(world.kernel.state), "the Run is stuck");
  assert.equal(world.executor.atWork.size, 0, "an effect was left running");
}

/** Throws if an invariant breaks. Returns the log. */
export function simulate(seed: number, sabotage?: Sabotage): EventBody[] {
  const world = new World(random(seed), sabotage);
  try {
    for (let move = 0; move < FAULTY_MOVES; move += 1) faultyMove(world);
    world.calm = true;
    drain(world);
    world.carryOn(true);
    drain(world);
    assert.equal(world.kernel.state.run?.ended?.verified, true, "the Session cannot be resumed to its end");
    return world.log;
  } catch (cause) {
    throw new Error(`${(cause as Error).message}\nTo replay it: npm run simulate -- 1 ${seed}`, { cause });
  }
}
