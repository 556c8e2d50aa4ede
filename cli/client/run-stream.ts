import { randomUUID } from "node:crypto";
import { endsRequest } from "../../proto/domain/events.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Compacting } from "../../proto/gen/qi/v1/events.ts";
import type { Workflow } from "../../proto/gen/qi/v1/extensions.ts";
import type { BestOf, DriveRequest, GoalRequest, Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Attachment, Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { logIfBug } from "./errors.ts";
import { Keys } from "./keys.ts";

/** What a person or a program asks a Run to do. */
export interface RunTrigger {
  prompt?: string;
  /** A person's own shell command, which runs instead of a prompt. */
  command?: string;
  /** The person has allowed that command to run outside the sandbox. */
  unsandboxed?: boolean;
  /** Asks for a compaction instead of a prompt, and says what the summary should focus on. */
  compact?: Compacting;
  /** Carries on the Session's last Run. A prompt then answers its question. */
  resume?: boolean;
  /** Accepts what waits for a review: a plan, a goal, or the Session's changes to the checks' own files. */
  accept?: boolean;
  /** The revision of the plan that is accepted, or that the prompt asks to change. */
  plan?: string;
  /** The prompt is a goal's objective. With resume, the Session's goal goes on. */
  goal?: GoalRequest;
  bestOf?: BestOf;
  workflow?: Workflow;
  attachments?: Attachment[];
  /** A JSON Schema for the answer. */
  outputSchema?: string;
  /** The request's id. Sending the same id again starts nothing, and follows the Run that it started. */
  request?: string;
  /** The Run starts only if the log still ends at this event. */
  onlyAt?: number;
}

interface ResolvedRun extends RunTrigger {
  session: string;
  workspace: string;
  settings: Settings;
  environment: Environment;
}

/** The stream of one Run, and the keys that it needs. Front ends use it through `driveRun`. */
export class RunStream {
  /** The fingerprints of the Run's keys. They are set once the Run has started. */
  secrets: readonly Fingerprint[] = [];
  readonly #qi: Connection;
  readonly #request: ResolvedRun;
  readonly #id: string;
  readonly #keys: Keys;
  readonly #closing = new AbortController();
  #slots = 0;

  constructor(qi: Connection, request: ResolvedRun) {
    this.#qi = qi;
    this.#request = request;
    this.#id = request.request ?? randomUUID();
    // A detached Run's key is sealed under the name of its request.
    const seal = request.settings.detach;
    const handle = seal ? this.#id : randomUUID();
    this.#keys = new Keys(qi, request.environment, { handle, seal }, this.#closing.signal);
  }

  /**
   * Starts the Run and yields its updates, to the end. Aborting `cancel` cancels the Run, whose last
   * events still come; leaving the loop early cancels it too, unless it is detached.
   */
  async *updates(cancel: AbortSignal): AsyncGenerator<Update> {
    const qi = this.#qi;
    const { session, settings, attachments } = this.#request;
    const { signal } = this.#closing;
    let started = false;
    let ended = false;
    const onCancel = (): void => {
      // Until it has started, a live Run in this Session may be someone else's.
      if (started) qi.retrying(() => qi.kernel.cancel({ session })).catch(logIfBug);
      else this.#closing.abort();
    };
    cancel.throwIfAborted();
    cancel.addEventListener("abort", onCancel);
    try {
      const drive = await this.#buildDriveRequest();
      // A stream that is opened again need not send the attachments, since the kernel has them by then.
      const open = (after: number): AsyncIterable<Update> =>
        qi.kernel.drive({ ...drive, after, attachments: started ? [] : attachments }, { signal });
      for await (const update of qi.follow(0, open)) {
        started = true;
        ended ||= update.events.some(endsRequest);
        yield update;
      }
    } finally {
      cancel.removeEventListener("abort", onCancel);
      this.#closing.abort();
      if (settings.detach && (!started || ended)) await qi.gateway.drop({ handle: this.#id }).catch(logIfBug);
    }
  }

  /** Switches the live Run to the model and the mode of these settings. */
  async switchModel(settings: Settings): Promise<void> {
    const qi = this.#qi;
    const { session } = this.#request;
    const keySlot = `m${++this.#slots}`;
    const { model, secrets } = await this.#keys.add(settings, keySlot);
    const options = { mode: settings.mode, ...model, keySlot };
    await qi.retrying(() => qi.kernel.amend({ session, options, secrets }));
  }

  async #buildDriveRequest(): Promise<Partial<DriveRequest>> {
    const { session, workspace, prompt, resume, accept, outputSchema, onlyAt } = this.#request;
    const asked = { session, workspace, prompt, resume, accept, outputSchema, onlyAt, kind: kindOf(this.#request) };
    const { options, credentials } = await this.#keys.supply(this.#request.settings);
    this.secrets = credentials.secrets;
    return { ...asked, request: this.#id, options, credentials };
  }
}

function kindOf(trigger: RunTrigger): DriveRequest["kind"] {
  const { command, unsandboxed = false, compact, plan, goal, bestOf, workflow } = trigger;
  const kinds: NonNullable<DriveRequest["kind"]>[] = [];
  if (command) kinds.push({ $case: "command", value: { command, unsandboxed } });
  if (compact) kinds.push({ $case: "compact", value: compact });
  if (plan) kinds.push({ $case: "plan", value: plan });
  if (goal) kinds.push({ $case: "goal", value: goal });
  if (bestOf) kinds.push({ $case: "bestOf", value: bestOf });
  if (workflow) kinds.push({ $case: "workflow", value: workflow });
  if (kinds.length > 1) throw refusal("severalKinds");
  return kinds[0];
}
