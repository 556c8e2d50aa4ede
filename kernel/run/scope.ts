// The executor remembers nothing between calls, so each request carries a scope: all that it has to know of the Run.

import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { RunCredentials } from "../../proto/gen/qi/v1/kernel.ts";
import { canAskForGrants } from "../core/grants.ts";
import type { Session } from "../session/session.ts";

export function scopeOf(
  session: Session,
  settings: RunStarted,
  { environment, withheld }: RunCredentials = RunCredentials.create(),
  unacceptedRecordings?: string[],
): Scope {
  const { request, checks, options, authority, worktree } = settings;
  const { workspace: origin, watcher, runs } = session.summary;
  const { skills = [], servers = [] } = options?.extensions ?? {};
  // A watcher's condition is a command that says whether the model is needed. It runs in a Session that has no other
  // Run, and that is then discarded.
  const watchersCommand = watcher !== "" && runs === 0 ? asKind(settings, "command")?.command : undefined;
  return {
    session: session.ref,
    run: settings.run,
    segment: request,
    workspace: worktree || origin,
    origin,
    parentWorktree: "",
    home: "",
    environment,
    withheld,
    secrets: session.secrets.known,
    policy: authority?.policy,
    sandbox: authority?.sandbox ?? "no_kind",
    checks,
    checkFiles: unacceptedRecordings && options?.checkFiles,
    manifests: unacceptedRecordings ?? [],
    skills: Object.fromEntries(skills.map(({ name, directory }) => [name, directory])),
    servers,
    userCommands: (options?.verify ?? []).concat(watchersCommand ?? []),
    acceptsChanges: settings.acceptsChanges,
    mayChange: options?.mayChange ?? [],
    storesWholeFiles: options?.asks?.wholeFiles ?? false,
    canAsk: options !== undefined && canAskForGrants(options) && options.asks?.places !== false,
    allowsInternalTools: false,
    byUser: isUserOperation(settings),
    undoBudgetBytes: (options ?? session.history.lastSettings?.options)?.undoBudgetBytes ?? 0,
    unrecorded: watchersCommand !== undefined,
  };
}
