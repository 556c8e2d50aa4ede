import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { type Occurrence, Watcher, type WatcherHours } from "../../proto/gen/qi/v1/watchers.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin, newSessionId } from "../../proto/sys/paths.ts";
import { type Settings, withoutForwarding } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { logIfBug } from "./errors.ts";
import { Keys } from "./keys.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";

const DAY_MS = 86_400_000;
export const MAX_WATCH_MS: number = 90 * DAY_MS;
const DEFAULT_WATCH_MS = 7 * DAY_MS;
const MIN_EVERY_MS = 1000;
const DEFAULT_INTERRUPTIONS = 10;
/** A notification needs these variables to reach the desktop. No other command gets them. */
const DESKTOP_VARIABLES = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/** When a watcher wakes, and how it reports. Times are in milliseconds. */
export interface WatchOptions {
  every?: number;
  cron?: string;
  onChange?: string[];
  onEvent?: string[];
  if?: string;
  for?: number;
  maxRuns?: number;
  notify?: string;
  quietHours?: WatcherHours;
  maxInterruptions?: number;
}

export interface WatchRequest {
  workspace: string;
  prompt: string;
  watch: WatchOptions;
  settings: Settings;
  environment: Environment;
}

/** The watcher's keys are sealed, and its environment is kept, until it ends. */
export async function addWatcher(
  qi: Connection,
  { workspace, prompt, watch, settings, environment }: WatchRequest,
  signal?: AbortSignal,
): Promise<Watcher> {
  checkWatch(watch, workspace);
  const id = newSessionId();
  const expiresAtMs = Date.now() + (watch.for ?? DEFAULT_WATCH_MS);
  const released = new AbortController();
  try {
    const keys = new Keys(qi, environment, { handle: id, seal: true, neededUntilMs: expiresAtMs }, released.signal);
    const { options, credentials } = await keys.supply({
      ...withoutForwarding(settings),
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

/** `name` is a watcher's id, or an event. */
export async function fireWatchers(qi: Connection, name: string, note = ""): Promise<Watcher[]> {
  const request = randomUUID();
  return (await qi.retrying(() => qi.kernel.fireWatchers({ name, note, request }))).watchers;
}

function checkWatch(
  { every, cron, onChange = [], onEvent, notify, quietHours, maxInterruptions }: WatchOptions,
  workspace: string,
): void {
  if (!every && !cron && onChange.length === 0 && !onEvent)
    throw new Refusal("Say when it wakes: --every DURATION, --cron PATTERN, --on-change GLOB or --on-event NAME.");
  if (every && every < MIN_EVERY_MS) throw new Refusal("--every must be at least 1s.");
  const outside = onChange.find((glob) => glob.startsWith("~") || !isWithin(workspace, resolve(workspace, glob)));
  if (outside) throw new Refusal(`--on-change ${outside} is outside the workspace. For that, use --every with --if.`);
  if (!notify && (quietHours || maxInterruptions))
    throw new Refusal(
      "--quiet-hours and --max-interruptions hold back notifications. Add --notify COMMAND, or leave them out.",
    );
}

/** Each entry's text has the advice for its problem. With `all`, the entries that were read before are included. */
export async function readInbox(qi: Connection, all: boolean, language?: Language): Promise<Occurrence[]> {
  const { occurrences } = await qi.retrying(() => qi.kernel.readInbox({ all }));
  return occurrences.map((each) => ({ ...each, text: describeProblem({ ...each, message: each.text }, language) }));
}
