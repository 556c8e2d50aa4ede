// A child never has more authority than its parent, at its start or later.
import { isDeepStrictEqual } from "node:util";
import type { Authority, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { required } from "../../proto/sys/errors.ts";
import { isGranted } from "../core/grants.ts";
import { fromRuntime } from "../core/notes-to-model.ts";
import { liveRun } from "../core/state.ts";
import type { Driver } from "../run/driver.ts";
import type { RunContext } from "../run/run-context.ts";

const AMENDED: string = fromRuntime("The user has changed what you may do.");

/** Asks the broker for a child's share of the parent's authority. Without a worktree, the child can only read. */
export function narrowAuthority(parent: RunContext, worktree: string): Promise<Authority> {
  const request = { authority: parent.settings.authority, workspace: parent.scope().workspace, worktree };
  return retryWhileUnavailable(() => parent.peers.broker.narrow(request));
}

/** People are shown a Run's options, so those must claim no more than its authority gives. */
export function limitOptions(options: RunOptions, authority: Authority): RunOptions {
  return { ...options, mode: authority.mode, allow: options.allow.filter((name) => isGranted(authority, name)) };
}

/** Amends the child whenever the user amends the parent, until the child stops or `signal` is aborted. */
export async function followParentAuthority(
  parent: RunContext,
  child: Driver,
  worktree: string,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    const knownSettings = parent.settings;
    const authority = await narrowAuthority(parent, worktree);
    const run = liveRun(child.session.state);
    if (!run || run.stopping) return;
    if (!isDeepStrictEqual(authority, run.settings.authority)) {
      const options = limitOptions(required(run.settings.options, "options"), authority);
      child.submit({ kind: "amend", amendment: { options, authority, briefing: AMENDED } });
    }
    await parent.until(() => parent.settings !== knownSettings, signal);
  }
}
