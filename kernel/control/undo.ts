import { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest, Reversal } from "../../proto/gen/qi/v1/kernel.ts";
import { persist } from "../../proto/runtime/connect.ts";
import type { Input } from "../core/record.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session.ts";

/** An undo is a Run of one effect, granted by the person's asking, and journaled like any other. */
export async function undoInput(
  { broker }: Peers,
  session: Session,
  request: DriveRequest,
  reversal: Reversal,
): Promise<Input> {
  const { workspace } = session.summary;
  const authority = await persist(() => broker.issue({ workspace, allow: ["write"], mode: "agent", sandbox: "local" }));
  const { run, manifests } = session.history.target(reversal, false);
  const what = `${reversal.redo ? "redid" : "undid"} the file changes of Run ${run}`;
  const call = { tool: "restore", arguments: JSON.stringify({ what, manifests, force: reversal.force }) };
  const errand = { call, reverses: run, redo: reversal.redo };
  const prompt = `${reversal.redo ? "redo" : "undo"} ${run}`;
  return {
    kind: "start",
    settings: RunStarted.create({ request: request.request, prompt, authority, errand }),
    resume: false,
    preamble: [],
  };
}
