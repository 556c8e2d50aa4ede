import type { FileChange } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Qi } from "../sdk/client.ts";
import { findSession, subscribe } from "../sdk/sessions.ts";
import { json, oneLine, plain } from "../view/text.ts";
import { EXIT, type Invocation, print, withQi } from "./invocation.ts";

interface Unknown {
  action: string;
  command: string;
  output: string;
  /** All that its Run changed, since it last started or resumed. */
  changes: FileChange[];
}

/** Without --as it only shows what there is to go by. */
export function reconcileCommand(invocation: Invocation, id: string, given?: string): Promise<number> {
  const { as: outcome, json: asJson } = invocation.flags;
  return withQi(invocation, async (qi) => {
    const session = (await findSession(qi, id)).id;
    await qi.ask(() => qi.kernel.recover({ session }));
    const { unreconciled } = await findSession(qi, session);
    const action = given ?? unreconciled[0];
    if (!action || !unreconciled.includes(action)) {
      throw new Refusal(
        unreconciled.length > 0
          ? `The indeterminate effect is ${unreconciled.join(", ")}.`
          : `Session ${session} has no indeterminate effect.`,
      );
    }
    const unknown = await gather(qi, session, action);
    if (outcome) await qi.kernel.reconcile({ session, action, outcome });
    const next = outcome ? `qi resume ${session}` : `qi reconcile ${session} ${action} --as completed|failed`;
    print(
      asJson
        ? json({ session, ...unknown, outcome: outcome ?? null, next })
        : `${describe(unknown)}\n${outcome ? `Recorded as ${outcome}. To go on` : "To settle it"}: ${next}`,
    );
    return outcome ? EXIT.completed : EXIT.parked;
  });
}

async function gather(qi: Qi, session: string, action: string): Promise<Unknown> {
  const unknown: Unknown = { action, command: "", output: "", changes: [] };
  for await (const { events } of subscribe(qi, session, 0, "now")) {
    for (const { body } of events) {
      if (body?.$case === "actionDecided" && body.value.action === action)
        unknown.command = body.value.prepared?.resources[0]?.name ?? "";
      if (body?.$case === "actionSettled" && body.value.action === action)
        unknown.output = body.value.result?.output ?? "";
      if (body?.$case === "workspaceSurveyed" && unknown.output) return { ...unknown, changes: body.value.changes };
    }
  }
  return unknown;
}

function describe({ action, command, output, changes }: Unknown): string {
  const indent = (text: string): string => plain(text).replace(/^/gm, "  ");
  const files = changes.map(({ path, kind }) => `${kind} ${oneLine(path, 400)}`).join("\n") || "nothing";
  return `${action} ran:\n${indent(command)}\nWhat is known:\n${indent(output)}\nIts Run changed, in the workspace:\n${indent(files)}`;
}
