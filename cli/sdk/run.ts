// A Run as a script holds it: a promise of its result, which can also be iterated, steered and cancelled.
import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import { refusalKind } from "../../proto/rpc/errors.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Connection } from "../client/client.ts";
import { subscribe } from "../client/sessions.ts";
import { eventJson, resultJson } from "../view/json.ts";
import { RunSummary } from "../view/run-summary.ts";
import type * as Api from "./api.d.ts";
import { publicError, QiError } from "./error.ts";

export type Source = (
  qi: Connection,
  cancel: AbortSignal,
) => Promise<{ updates: AsyncIterable<Update>; skipped: boolean }>;

/** `over` resolves however it ends. */
export function startRun<Output>(
  session: string,
  connect: () => Promise<Connection>,
  source: Source,
  signals: AbortSignal[],
  schema: Api.Schema<Output>["~standard"] | undefined,
): { run: Api.Run<Output>; over: Promise<void> } {
  const [own, closing] = [new AbortController(), new RunSummary(session)];
  const cancel = AbortSignal.any([own.signal, ...signals]);
  const [started, over] = [later<{ qi: Connection; after: number } | undefined>(), later<void>()];
  const result = (async (): Promise<Api.Result<Output>> => {
    let qi: Connection | undefined;
    try {
      cancel.throwIfAborted();
      qi = await connect();
      const { updates, skipped } = await source(qi, cancel);
      for await (const { events } of updates) {
        if (events[0]) started.resolve({ qi, after: events[0].seq - 1 });
        for (const event of events) closing.note(event);
      }
      if (!closing.ended) throw new Error(`The Run did not end. To go on: qi resume ${session}`);
      return await typed({ ...resultJson(session, closing), skipped } as Api.Result, schema);
    } catch (error) {
      throw cancel.aborted && !closing.ended ? cancel.reason : publicError(error);
    } finally {
      qi?.close();
      started.resolve(undefined);
      over.resolve();
    }
  })();

  /** It reads the log from a cursor of its own, so nothing is kept for a reader that is slow or never comes. */
  async function* events(): AsyncGenerator<Api.Event | Api.Preview> {
    result.catch(() => {});
    const start = await started.promise;
    const qi = start && (await connect());
    try {
      for await (const { events, previews } of start && qi ? subscribe(qi, session, start.after, "run_ended") : []) {
        yield* previews.map((preview): Api.Preview => ({ type: "preview", ...preview }));
        yield* events.map((event) => eventJson(session, event) as Api.Event);
      }
    } finally {
      qi?.close();
    }
    await result;
  }

  async function steer(text: string): Promise<boolean> {
    const start = await started.promise;
    if (typeof text !== "string" || !text.trim())
      throw publicError(new Refusal("Steering must be a text that is not empty."));
    try {
      if (!start || closing.ended) return false;
      await start.qi.kernel.steer({ session, text });
      return true;
    } catch (error) {
      // Its end also closes the connection.
      if (closing.ended || refusalKind(error) === "over") return false;
      throw publicError(error);
    }
  }

  const run = Object.assign(result, { [Symbol.asyncIterator]: events, steer, cancel: (): void => own.abort() });
  return { run, over: over.promise };
}

/** The runtime has held the answer to the JSON Schema. This adds the schema's own defaults, transforms and refinements. */
async function typed<Output>(
  result: Api.Result,
  schema: Api.Schema<Output>["~standard"] | undefined,
): Promise<Api.Result<Output>> {
  if (!schema || result.status !== "completed") return result as Api.Result<Output>;
  const parsed = await schema.validate(result.output);
  if (!parsed.issues) return { ...result, output: parsed.value };
  const issues = parsed.issues.map(({ message }) => message).join("; ");
  throw new QiError(`The answer in Session ${result.session} does not pass the schema: ${issues}`, "OUTPUT");
}

function later<T>(): { promise: Promise<T>; resolve(value: T): void } {
  let resolve = (_: T): void => {};
  const promise = new Promise<T>((given) => {
    resolve = given;
  });
  return { promise, resolve };
}
