// What a person does to a Session's changes: undo, redo, and applying or dropping its worktree.
import { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest, Reversal } from "../../proto/gen/qi/v1/kernel.ts";
import { persist } from "../../proto/runtime/connect.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import type { Input } from "../core/record.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session.ts";
import { scopeOf } from "../workplace.ts";
import type { Target } from "./history.ts";

/** `viewing` also takes a Run that is already undone. */
export async function reversalTarget(
  { executor }: Peers,
  session: Session,
  reversal: Reversal,
  viewing: boolean,
): Promise<Target> {
  const { history, ref } = session;
  if (reversal.worktree === "keep") return history.target(reversal, viewing);
  if (!history.worktree) throw new Refusal(`Session ${ref.id} has no worktree. To see those that do: qi worktree list`);
  const settings = required(history.settings, "the last Run");
  if (reversal.worktree === "drop") return { run: settings.run, manifests: [], worktree: "" };
  const { manifest } = await persist(() => executor.harvest(scopeOf(session, settings)));
  return { run: settings.run, manifests: [manifest], worktree: "" };
}

/** Each is a Run of one effect, granted by the person's asking, and journaled like any other. */
export async function undoInput(
  peers: Peers,
  session: Session,
  request: DriveRequest,
  reversal: Reversal,
): Promise<Input> {
  const { run, manifests, worktree } = await reversalTarget(peers, session, reversal, false);
  const { redo, force } = reversal;
  // Of the last Run's policy only this binds a person: what snapshots leave out.
  const { sensitive, denyRead } = session.history.settings?.authority?.policy ?? {};
  const workspace = worktree || session.summary.workspace;
  const authority = await persist(() =>
    peers.broker.issue({
      workspace,
      allow: ["write"],
      mode: "agent",
      sandbox: "local",
      policy: { sensitive, denyRead },
    }),
  );
  const [prompt, what] = {
    keep: [`${redo ? "redo" : "undo"} ${run}`, `${redo ? "redid" : "undid"} the file changes of Run ${run}`],
    apply: ["apply the worktree", "applied your worktree to the workspace, where you now work"],
    drop: ["drop the worktree", "dropped your worktree with all its changes. You now work in the workspace"],
  }[reversal.worktree];
  const call = { tool: "restore", arguments: JSON.stringify({ what, manifests, force }) };
  const errand = reversal.worktree === "keep" ? { call, reverses: run, redo } : { call, closes: true };
  return {
    kind: "start",
    settings: RunStarted.create({ request: request.request, prompt, authority, errand, worktree }),
    resume: false,
    preamble: [],
  };
}
