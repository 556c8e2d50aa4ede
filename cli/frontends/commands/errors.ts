// `qi errors` counts the models' failed and denied calls across Sessions. It shows where a model and the tools, or the
// grants, do not fit each other.
import { currentModel, foldModelInUse, NO_MODEL_YET } from "../../../proto/domain/model-in-use.ts";
import { isRefusal } from "../../../proto/rpc/errors.ts";
import type { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import { listSessions, readStoredEvents } from "../../client/sessions.ts";
import { count, formatTable, json, oneLine } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { createWholeNumberParser } from "./flag-values.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";

const DEFAULT_SESSIONS = 200;
const MAX_SESSIONS = 1_000_000;
const MAX_NAME_CHARS = 64;

interface ErrorsFlags {
  limit?: number;
}

interface FailedCall {
  tool: string;
  outcome: string;
  code: string;
  model: string;
}

/** A row as `--json` prints it. `session` is the latest that has such a call. */
interface ErrorCount extends FailedCall {
  count: number;
  session: string;
}

export function declareErrorsCommand(qi: CommandGroup): void {
  qi.add("errors", "count the tool calls that failed or were denied, by tool, code and model", errorsCommand).option(
    "--limit <n>",
    `read this many of the latest Sessions, of all projects (default ${DEFAULT_SESSIONS})`,
    createWholeNumberParser(MAX_SESSIONS),
  );
}

function errorsCommand(invocation: Invocation<ErrorsFlags>): Promise<undefined> {
  const { limit = DEFAULT_SESSIONS } = invocation.flags;
  return withConnection(invocation, async (qi) => {
    const sessions = await listSessions(qi, { limit }, ({ id }) => id);
    const counts = new Map<string, ErrorCount>();
    for (const session of sessions) {
      for (const call of await listFailedCalls(qi, session).catch(warnOfUnreadable)) {
        const key = JSON.stringify(call);
        const row = counts.get(key) ?? { count: 0, ...call, session };
        counts.set(key, { ...row, count: row.count + 1 });
      }
    }
    const rows = [...counts.values()].sort((a, b) => b.count - a.count);
    if (invocation.flags.json) return print(json(rows));
    const whichSessions = `the latest ${count(sessions.length, "Session")}`;
    if (rows.length === 0) return print(`No call failed or was denied in ${whichSessions}.`);
    print(formatTable([["COUNT", "TOOL", "OUTCOME", "CODE", "MODEL", "LAST IN"], ...rows.map(toCells)]));
    return print(`\nThese are from ${whichSessions}. To see a call: qi log SESSION`);
  });
}

/** Only the calls of models and of their programs count. A check that fails is no error of the model's. */
async function listFailedCalls(qi: Connection, session: string): Promise<FailedCall[]> {
  const calls: FailedCall[] = [];
  const modelsByAction = new Map<string, string>();
  let inUse = NO_MODEL_YET;
  for await (const { events } of readStoredEvents(qi, session)) {
    for (const { body } of events) {
      if (body) inUse = foldModelInUse(inUse, body);
      if (body?.$case === "actionProposed" && (body.value.by === "model" || body.value.by === "program")) {
        const choice = currentModel(inUse);
        modelsByAction.set(body.value.action, `${choice?.provider}/${choice?.model}`);
      }
      if (body?.$case !== "actionSettled") continue;
      const { action, tool, result } = body.value;
      const model = modelsByAction.get(action);
      const hasFailed = result?.outcome === "failed" || result?.outcome === "denied";
      if (model && hasFailed) calls.push({ tool, outcome: result.outcome, code: result.code, model });
    }
  }
  return calls;
}

function warnOfUnreadable(error: unknown): FailedCall[] {
  if (!isRefusal(error)) throw error;
  warn(describeError(error));
  return [];
}

function toCells({ count, tool, outcome, code, model, session }: ErrorCount): string[] {
  return [String(count), oneLine(tool, MAX_NAME_CHARS), outcome, code, oneLine(model, MAX_NAME_CHARS), session];
}
