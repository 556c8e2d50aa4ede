// A Session as a script has it. Each piece of work has its own connection, so a script ends when its work does.

import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { Asks, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../proto/rpc/errors.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Answer } from "../client/answers.ts";
import { readAttachments } from "../client/attachments.ts";
import { attend, checkPrompt, type Request, withFirst } from "../client/attend.ts";
import { Connection } from "../client/client.ts";
import { aborted } from "../client/read-limited.ts";
import { findSession, subscribe, unlessAbsent } from "../client/sessions.ts";
import type { Setup } from "../client/setup.ts";
import { CAPABILITIES } from "../settings/choices.ts";
import { warningsOf } from "../settings/extensions/discover.ts";
import { type ActionView, argumentsOf } from "../view/actions.ts";
import { cautionsOn } from "../view/approvals.ts";
import { eventJson } from "../view/json.ts";
import { plain } from "../view/text.ts";
import { speaking } from "../view/words.ts";
import type * as Api from "./api.d.ts";
import { publicError } from "./error.ts";
import { type Fate, fateOf } from "./names.ts";
import { checkOptions, flagsOf, outputSchemaOf } from "./options.ts";
import { type Source, startRun } from "./run.ts";

const warned = new Set<string>();

export class ScriptSession implements Api.Session {
  readonly id: string;
  readonly #options: Api.Settings;
  /** Of the last Run before it was opened by its id. */
  readonly #stored: RunOptions | undefined;
  /** The last Run's, which has what was approved for the Session. */
  #setup: Setup;
  #last: Promise<unknown> = Promise.resolve();

  constructor(id: string, setup: Setup, options: Api.Settings, stored?: RunOptions) {
    this.id = id;
    this.#setup = setup;
    this.#options = options;
    this.#stored = stored;
  }

  run<Output>(prompt: string, options: Api.RunOptions<Output> = {}): Api.Run<Output> {
    return this.#start(options, options.output, async (qi, _, cancel) => {
      checkOptions("run", options);
      checkPrompt(prompt);
      const [{ name }, outputSchema] = [options, outputSchemaOf(options.output)];
      const fate: Fate =
        name === undefined ? {} : await fateOf(qi, this.id, name, prompt + (outputSchema ?? ""), cancel);
      if ("after" in fate) return subscribe(qi, this.id, fate.after, "run_ended");
      if ("resume" in fate) return { ...fate, outputSchema };
      return { ...fate, outputSchema, prompt, attachments: await readAttachments(options.attach ?? []) };
    });
  }

  resume(options: Api.ResumeOptions = {}): Api.Run {
    return this.#start(options, undefined, async (qi, setup) => {
      checkOptions("resume", options);
      const { lastRun, plan } =
        (await qi.retrying(() => qi.kernel.getSession({ session: this.id })).catch(unlessAbsent)) ?? {};
      if (!lastRun?.options) throw new Refusal("The Session has no Run to resume.");
      const { answer: prompt, accept } = options;
      await setup.reload();
      setup.inherit(setup.origin.flags.allow ? { ...lastRun.options, grants: {} } : lastRun.options, accept && !!plan);
      return { resume: true, prompt, accept, values: accept && plan ? { mode: "agent" } : {} };
    });
  }

  compact(focus = ""): Api.Run {
    return this.#start({}, undefined, async () => ({ compact: { focus } }));
  }

  async *events(after = 0): AsyncGenerator<Api.Event> {
    let qi: Connection | undefined;
    try {
      qi = await this.#connect();
      if (!(await findSession(qi, this.id).catch(unlessAbsent))) return;
      for await (const { events } of subscribe(qi, this.id, after, "now"))
        yield* events.map((event) => eventJson(this.id, event) as Api.Event);
    } catch (error) {
      throw publicError(error);
    } finally {
      qi?.close();
    }
  }

  #connect(): Promise<Connection> {
    const { home, environment } = this.#setup.origin;
    return Connection.connect(home, environment);
  }

  /** `plan` gives what to ask the kernel for, or the events of a Run that is not to run again. */
  #start<Output>(
    own: Api.Settings,
    output: Api.RunOptions<Output>["output"],
    plan: (qi: Connection, setup: Setup, cancel: AbortSignal) => Promise<Request | AsyncIterable<Update>>,
  ): Api.Run<Output> {
    const given = Object.entries(own).filter(([, value]) => value !== undefined);
    const options: Api.Settings = { ...this.#options, ...Object.fromEntries(given) };
    const before = this.#last;
    const source: Source = async (qi, cancel) => {
      await Promise.race([before, aborted(cancel)]);
      cancel.throwIfAborted();
      const setup = this.#setup.withFlags(flagsOf(options));
      const request = await plan(qi, setup, cancel);
      if (Symbol.asyncIterator in request) return { updates: request, skipped: true };
      await setup.reload();
      setup.keepModel(this.#stored);
      warnOnce(warningsOf(setup.found, setup.files));
      setup.asks = asksOf(options);
      this.#setup = setup;
      const ask = (action: ActionView, signal: AbortSignal): Promise<Answer> =>
        askScript(options, this.id, action, signal);
      const updates = attend(qi, setup, this.id, request, { cancel, ask });
      try {
        return { updates: withFirst(await updates.next(), updates), skipped: false };
      } catch (error) {
        // Another process may have got there between the look at the log and the start.
        if (request.onlyAt === undefined || refusalKind(error) !== "busy") throw error;
        return source(qi, cancel);
      }
    };
    const signals = [this.#options.signal, own.signal].filter((each) => each instanceof AbortSignal);
    const { run, over } = startRun<Output>(this.id, () => this.#connect(), source, signals, output?.["~standard"]);
    this.#last = Promise.all([before, over]);
    return run;
  }
}

function asksOf({ onApproval, onQuestion }: Api.Settings): Asks {
  return Asks.create({
    capabilities: onApproval ? [...CAPABILITIES] : [],
    places: !!onApproval,
    questions: !!onQuestion,
  });
}

async function askScript(
  { onApproval, onQuestion }: Api.Settings,
  session: string,
  view: ActionView,
  signal: AbortSignal,
): Promise<Answer> {
  const { action, tool, prepared, asked } = view;
  if (asked?.question) {
    const text = await onQuestion?.({ session, action, ...asked.question, signal });
    if (typeof text !== "string" || !text.trim()) throw new Refusal("onQuestion must give a text that is not empty.");
    return { verdict: "replied", text };
  }
  const [wants, summary, diff] = [
    structuredClone(asked?.wants) as Api.Approval["wants"],
    prepared?.summary ?? "",
    asked?.diff ?? "",
  ];
  const said = await onApproval?.({
    session,
    action,
    tool,
    arguments: argumentsOf(view),
    summary,
    diff,
    wants,
    needs: needsOf(view),
    signal,
  });
  if (said === true || said === "once" || said === "session") return { verdict: said === true ? "once" : said };
  return { verdict: "refused", text: typeof said === "object" && said ? String(said.refuse ?? "") : "" };
}

function needsOf(view: ActionView): Api.Needs | undefined {
  const reason = view.prepared?.reason;
  if (!reason || !view.asked?.wants) return undefined;
  const { sockets, writable, unsandboxed } = structuredClone(view.asked.wants);
  return {
    reason,
    sockets,
    writable,
    unsandboxed,
    cautions: cautionsOn(view).map((phrase) => speaking("en")(...phrase)),
  };
}

function warnOnce(warnings: string[]): void {
  for (const text of warnings.filter((each) => !warned.has(each))) {
    warned.add(text);
    process.emitWarning(plain(text), "Qi");
  }
}
