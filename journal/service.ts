import type { Effect, EffectKey, JournalServiceImplementation } from "../proto/gen/qi/v1/journal.ts";
import type { Empty } from "../proto/gen/qi/v1/types.ts";
import type { ServiceMethods } from "../proto/rpc/serve.ts";
import { answerEach } from "../proto/rpc/streams.ts";
import { traced } from "../proto/rpc/trace.ts";
import { required } from "../proto/sys/errors.ts";
import { EffectStore } from "./store.ts";
import { begin, resolve, settle } from "./transitions.ts";

export function journalService(home: string): ServiceMethods<JournalServiceImplementation> {
  const store = new EffectStore(home);
  const update = (
    key: EffectKey | undefined,
    transition: (record: Effect | undefined, action: string) => Effect,
  ): Effect => {
    const { session, action } = required(key, "key");
    return store.update(required(session, "session"), action, (record) => transition(record, action));
  };
  return {
    begin: answerEach(({ key, intent, trace }) =>
      traced(trace, "journal", "begin", () =>
        update(key, (record, action) => begin(record, action, required(intent, "intent"), Date.now())),
      ),
    ),
    settle: answerEach(({ key, result, trace }) =>
      traced(trace, "journal", "settle", () =>
        update(key, (record, action) => settle(record, action, required(result, "result"), Date.now())),
      ),
    ),
    async *list(session): AsyncGenerator<Effect> {
      yield* store.list(session);
    },
    async close(session): Promise<Empty> {
      store.close(session);
      return {};
    },
    currentWork: (): string[] => store.listUnsettled(),
    async resolve(key): Promise<Effect> {
      return update(key, (record, action) => resolve(record, action, Date.now()));
    },
  };
}
