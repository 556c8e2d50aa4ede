import type { Effect, EffectKey, JournalServiceImplementation } from "../proto/gen/qi/v1/journal.ts";
import { required } from "../proto/runtime/errors.ts";
import { answerEach } from "../proto/runtime/line.ts";
import { EffectStore } from "./store.ts";
import { begin, resolve, settle } from "./transitions.ts";

export function journalService(home: string): JournalServiceImplementation {
  const store = new EffectStore(home);
  const update = (
    key: EffectKey | undefined,
    transition: (record: Effect | undefined, action: string) => Effect,
  ): Effect => {
    const { session, action } = required(key, "key");
    return store.update(required(session, "session"), action, (record) => transition(record, action));
  };
  return {
    begin: answerEach(({ key, intent }) =>
      update(key, (record, action) => begin(record, action, required(intent, "intent"), Date.now())),
    ),
    settle: answerEach(({ key, result }) =>
      update(key, (record, action) => settle(record, action, required(result, "result"), Date.now())),
    ),
    async resolve(key): Promise<Effect> {
      return update(key, (record, action) => resolve(record, action, Date.now()));
    },
  };
}
