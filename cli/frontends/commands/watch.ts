// `qi watch`: manages watchers, which start Runs on a schedule, a file change or an event. The inbox lists the results.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Option } from "commander";
import type { Watcher } from "../../../proto/gen/qi/v1/watchers.ts";
import { refusePrivateOverlap } from "../../../proto/sys/paths.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import { expandPrompt } from "../../client/templates.ts";
import { addWatcher, fireWatchers, MAX_WATCH_MS, readWatcherInbox, type WatchOptions } from "../../client/watchers.ts";
import { MAX_INTERRUPTIONS } from "../../settings/choices.ts";
import { resolveWorkspace } from "../../settings/flags.ts";
import { occurrenceJson, watcherJson } from "../../view/json.ts";
import { formatCost, formatStatus, formatTable, formatTime, json, oneLine } from "../../view/text.ts";
import { describeTriggers } from "../../view/watchers.ts";
import type { CommandGroup } from "./command-group.ts";
import {
  createDurationParser,
  createWholeNumberParser,
  parseEventName,
  parseQuietHours,
  parseText,
  repeatable,
} from "./flag-values.ts";
import { EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "./invocation.ts";
import { readHeadlessSetup } from "./local-settings.ts";
import { probeStdin } from "./piped-input.ts";
import { type RunCommandFlags, readPrompt } from "./run.ts";
import { addInheritedFlags, settingOption } from "./setting-flags.ts";

interface WatchFlags extends WatchOptions, RunCommandFlags {
  all?: boolean;
}

export function declareWatchCommands(qi: CommandGroup): void {
  const watch = qi.addGroup("watch", "start Runs on a schedule, a file change or an event");
  const parseDuration = createDurationParser(MAX_WATCH_MS);
  const add = watch
    .add("add <prompt>", "add a watcher, and print its id", addWatcherCommand)
    .addOption(
      new Option("--every <duration>", "wake this often, such as 30m").argParser(parseDuration).conflicts("cron"),
    )
    .option("--cron <pattern>", 'wake at these local times, such as "0 9 * * 1-5"', parseText)
    .option("--on-change <glob>", "wake when these files change; may repeat", repeatable(parseText))
    .option("--on-event <name>", "wake at qi watch fire NAME; may repeat", repeatable(parseEventName))
    .option("--if <command>", "call the model only if this command exits with 0; the command cannot write", parseText)
    .option("--for <duration>", "expire after this long (default 7d, at most 90d)", parseDuration)
    .addOption(settingOption("maxRuns", "expire after this many Runs"))
    .option(
      "--notify <command>",
      "run this command outside the sandbox after each Run, with the news in $QI_MESSAGE",
      parseText,
    )
    .option("--quiet-hours <hours>", "do not notify in these hours, such as 22:00-07:00", parseQuietHours)
    .option(
      "--max-interruptions <n>",
      "send at most this many notifications in any 24 hours (default 10)",
      createWholeNumberParser(MAX_INTERRUPTIONS),
    );
  addInheritedFlags(add, "watcher");
  watch
    .add("list", "list the live watchers of every workspace", listWatchersCommand)
    .option("--all", "include those that have ended");
  watch.add("stop <watcher>", "stop a watcher, and cancel its live Run", stopWatcherCommand);
  watch.add(
    "fire <watcher-or-event> [note]",
    "wake a watcher, or all the watchers that wait for an event",
    fireCommand,
  );
  watch
    .add("inbox", "show what the watchers ran, what that cost, and what needs you", inboxCommand)
    .option("--all", "include what you have already read");
}

async function addWatcherCommand(invocation: Invocation<WatchFlags>, text: string): Promise<number> {
  const { flags, environment, home } = invocation;
  const typed = await readPrompt(invocation, text);
  const workspace = resolveWorkspace(invocation);
  refusePrivateOverlap(home, workspace);
  if ((await probeStdin(invocation)) === "input") {
    warn(
      "A watcher takes no attachments, so stdin is left out. Put the material in a file, and name that in the prompt.",
    );
    process.stdin.destroy();
  }
  const setup = await readHeadlessSetup(invocation);
  const settings = setup.resolve();
  return withConnection(invocation, (qi) =>
    withStopSignals(async (cancel) => {
      const prompt = (await expandPrompt(qi, setup, typed)) ?? typed;
      const watcher = await addWatcher(qi, { paths: setup.paths, prompt, watch: flags, settings, environment }, cancel);
      for (const caution of watcher.options?.cautions ?? []) warn(describeProblem(caution));
      for (const path of watcher.paths) {
        const isGlob = /[*?[{]/.test(path);
        if (!isGlob && !existsSync(resolve(workspace, path)))
          warn(`There is no ${path} yet. The watcher wakes when there is.`);
      }
      const grants = (!settings.safe && settings.allow.join(", ")) || "read only";
      const facts = `${describeTriggers(watcher)} · grants: ${grants} · until ${formatTime(watcher.expiresAtMs)}`;
      process.stderr.write(`Watching: ${oneLine(facts, 600)}\nTo stop it: qi watch stop ${watcher.id}\n`);
      print(flags.json ? json(watcherJson(watcher)) : watcher.id);
      return EXIT.completed;
    }),
  );
}

function listWatchersCommand(invocation: Invocation<WatchFlags>): Promise<undefined> {
  const { all, json: asJson } = invocation.flags;
  return withConnection(invocation, async (qi) => {
    const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
    const shown = watchers.filter(({ status }) => all || status === "active");
    if (asJson) return print(json(shown.map(watcherJson)));
    if (shown.length === 0)
      return print(all ? "No watchers." : "No live watchers. For those that ended: qi watch list --all");
    const rows = shown.map(toRow);
    print(formatTable([["ID", "STATUS", "WAKES", "RUNS", "COST", "UNTIL", "WORKSPACE", "PROMPT"], ...rows]));
    for (const { id, progress } of shown.filter(({ status }) => status === "active")) {
      if (progress?.blockedBy)
        print(`${id} waits on an effect whose outcome is unknown: qi reconcile ${progress.blockedBy}`);
      else if (progress?.problem) print(`${id}: ${oneLine(progress.problem, 400)}`);
    }
  });
}

function toRow(watcher: Watcher): string[] {
  const { runs = 0, costUsd } = watcher.progress ?? {};
  return [
    watcher.id,
    describeStatus(watcher),
    describeTriggers(watcher),
    `${runs}`,
    formatCost(costUsd),
    formatTime(watcher.expiresAtMs),
    watcher.workspace,
    oneLine(watcher.prompt, 60),
  ];
}

function describeStatus({ status, progress }: Watcher): string {
  if (progress?.current) return "running";
  return progress?.blockedBy && status === "active" ? "blocked" : status;
}

function stopWatcherCommand(invocation: Invocation<WatchFlags>, id: string): Promise<undefined> {
  return withConnection(invocation, async (qi) => {
    const watcher = await qi.retrying(() => qi.kernel.stopWatcher({ watcher: id }));
    return print(invocation.flags.json ? json(watcherJson(watcher)) : `Watcher ${watcher.id} is ${watcher.status}.`);
  });
}

function fireCommand(invocation: Invocation<WatchFlags>, name: string, note?: string): Promise<undefined> {
  return withConnection(invocation, async (qi) => {
    const woken = await fireWatchers(qi, name, note);
    const ids = woken.map(({ id }) => id).join(", ");
    return print(invocation.flags.json ? json(woken.map(watcherJson)) : `Woke ${ids}. For the result: qi watch inbox`);
  });
}

function inboxCommand(invocation: Invocation<WatchFlags>): Promise<undefined> {
  const { all, json: asJson } = invocation.flags;
  return withConnection(invocation, async (qi): Promise<undefined> => {
    const occurrences = await readWatcherInbox(qi, all ?? false);
    if (asJson) return print(json(occurrences.map(occurrenceJson)));
    if (occurrences.length === 0)
      return print(all ? "The inbox is empty." : "Nothing new. For all: qi watch inbox --all");
    for (const each of occurrences) {
      const facts = [
        formatTime(each.timeMs),
        formatStatus(each),
        each.verified && "verified",
        each.changed && `${each.changed} changed`,
        formatCost(each.costUsd),
      ];
      print(`${facts.filter(Boolean).join(" · ")} · ${oneLine(each.title)}`);
      if (each.text) print(`  ${oneLine(each.text, 600)}`);
      if (each.session)
        print(`  ${each.waits ? "It waits for you: qi --session" : "qi sessions show"} ${each.session}`);
    }
  });
}
