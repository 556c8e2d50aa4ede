// Adds and triggers watchers. A watcher starts a Run on a schedule, on a file change or on a named event, and its
// results go to an inbox.
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { findPatternProblem } from "../../proto/domain/path-patterns.ts";
import { type Occurrence, Watcher, type WatcherHours } from "../../proto/gen/qi/v1/watchers.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin, newSessionId } from "../../proto/sys/paths.ts";
import type { ConfigPaths } from "../settings/config-paths.ts";
import { type Settings, withoutPortForwarding } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { logIfBug } from "./errors.ts";
import { ApiKeySupplier } from "./keys.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";
import { readInbox } from "./sessions.ts";

const DAY_MS = 86_400_000;
export const MAX_WATCH_MS: number = 90 * DAY_MS;
const DEFAULT_LIFETIME_MS = 7 * DAY_MS;
const MIN_EVERY_MS = 1000;
const DEFAULT_INTERRUPTIONS = 10;
/** A notification needs these variables to reach the desktop. No other command gets them. */
const DESKTOP_VARIABLES = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/** The flags of `qi watch add` that say when a watcher runs and how it reports. Durations are in milliseconds. */
export interface WatchOptions {
  every?: number;
  cron?: string;
  onChange?: string[];
  onEvent?: string[];
  /** A command that must exit 0 for a trigger to call the model. */
  if?: string;
  /** How long the watcher lasts. */
  for?: number;
  maxRuns?: number;
  /** A command that notifies the user of a result. */
  notify?: string;
  quietHours?: WatcherHours;
  /** The most notifications in any 24 hours. */
  maxInterruptions?: number;
}

export interface WatchRequest {
  paths: ConfigPaths;
  prompt: string;
  watch: WatchOptions;
  settings: Settings;
  environment: Environment;
}

/** The watcher's API keys are stored encrypted, and its environment is saved, until it ends. */
export async function addWatcher(
  qi: Connection,
  { paths, prompt, watch, settings, environment }: WatchRequest,
  signal?: AbortSignal,
): Promise<Watcher> {
  const { workspace } = paths;
  checkWatch(watch, workspace);
  const id = newSessionId();
  const expiresAtMs = Date.now() + (watch.for ?? DEFAULT_LIFETIME_MS);
  const released = new AbortController();
  try {
    const keys = new ApiKeySupplier(
      qi,
      environment,
      { handle: id, seal: true, neededUntilMs: expiresAtMs },
      released.signal,
    );
    const { options, credentials } = await keys.supply({
      ...withoutPortForwarding(settings),
      attended: false,
      detach: false,
    });
    const desktopNames = watch.notify ? DESKTOP_VARIABLES.filter((name) => environment[name]) : [];
    const desktop = desktopNames.map((name) => [name, environment[name]]);
    const watcher = Watcher.create({
      id,
      workspace,
      prompt,
      options,
      configFiles: [paths.policy, paths.repository, paths.config],
      expiresAtMs,
      everyMs: watch.every,
      cron: watch.cron,
      paths: watch.onChange,
      events: watch.onEvent,
      condition: watch.if,
      notify: watch.notify,
      desktop: Object.fromEntries(desktop),
      quiet: watch.quietHours,
      maxRuns: watch.maxRuns,
      maxInterruptions: watch.maxInterruptions ?? DEFAULT_INTERRUPTIONS,
      timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    });
    return await qi.retrying(() => qi.kernel.addWatcher({ watcher, credentials }, { signal }));
  } catch (error) {
    // The kernel may have added the watcher just as the request was cancelled.
    await qi.kernel.stopWatcher({ watcher: id }).catch(logIfBug);
    await qi.gateway.drop({ handle: id }).catch(logIfBug);
    throw error;
  } finally {
    released.abort();
  }
}

/** Triggers watchers now. `name` is a watcher's id, or the name of an event that watchers wait for. */
export async function fireWatchers(qi: Connection, name: string, note = ""): Promise<Watcher[]> {
  const request = randomUUID();
  return (await qi.retrying(() => qi.kernel.fireWatchers({ name, note, request }))).watchers;
}

function checkWatch(
  { every, cron, onChange = [], onEvent, notify, quietHours, maxInterruptions }: WatchOptions,
  workspace: string,
): void {
  if (!every && !cron && onChange.length === 0 && !onEvent)
    throw new Refusal(
      "Say when the watcher should wake, with --every DURATION, --cron PATTERN, --on-change GLOB or --on-event NAME.",
    );
  if (every && every < MIN_EVERY_MS) throw new Refusal("--every must be at least 1s.");
  const outside = onChange.find((glob) => glob.startsWith("~") || !isWithin(workspace, resolve(workspace, glob)));
  if (outside) throw new Refusal(`--on-change ${outside} is outside the workspace. For that, use --every with --if.`);
  for (const glob of onChange) {
    const problem = findPatternProblem(glob);
    if (problem) throw new Refusal(`--on-change ${glob} ${problem}.`);
  }
  if (!notify && (quietHours || maxInterruptions))
    throw new Refusal(
      "--quiet-hours and --max-interruptions hold back notifications. Add --notify COMMAND, or leave them out.",
    );
}

/** Returns the watchers' part of the inbox, oldest first. With `all` it has what was read before too. */
export async function readWatcherInbox(qi: Connection, all: boolean, language?: Language): Promise<Occurrence[]> {
  const { entries } = await readInbox(qi, { all, onlyWatchers: true });
  const occurrences = entries.flatMap(({ occurrence, needsYou }) =>
    occurrence ? { ...occurrence, waits: needsYou } : [],
  );
  return occurrences
    .map((each) => ({ ...each, text: describeProblem({ ...each, message: each.text }, language) }))
    .sort((a, b) => a.timeMs - b.timeMs);
}
