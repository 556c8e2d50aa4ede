// The commands for work that goes beyond one Run: plans, goals and watchers.
import { type Command, Option } from "commander";
import { MAX_WATCH_MS } from "../../client/watchers.ts";
import { acceptGoalCommand, listGoalsCommand, resumeGoalCommand, startGoalCommand, stopGoalCommand } from "./goal.ts";
import type { Add } from "./invocation.ts";
import {
  answerOption,
  detachOption,
  eventName,
  filled,
  hours,
  maxRunsOption,
  milliseconds,
  repeated,
  wholeNumber,
  withModelFlags,
  withSequelFlags,
  withSessionFlags,
  worktreeOption,
} from "./options.ts";
import { acceptPlanCommand, rejectPlanCommand, revisePlanCommand, showPlanCommand } from "./plan.ts";
import { addWatcherCommand, fireCommand, inboxCommand, listWatchersCommand, stopWatcherCommand } from "./watch.ts";

const MAX_INTERRUPTIONS = 1000;

export function addWorkCommands(qi: Command, reporting: Add): void {
  addPlanCommands(qi.command("plan").description("review what qi run --mode plan wrote"), reporting);
  addGoalCommands(qi.command("goal").description("pursue a goal, Run after Run, until there is evidence"), reporting);
  addWatchCommands(qi.command("watch").description("start Runs on a schedule, a file change or an event"), reporting);
}

function addPlanCommands(plan: Command, reporting: Add): void {
  reporting(plan, "show <session>", "print a Session's plan", showPlanCommand);
  withSequelFlags(
    reporting(plan, "accept <session>", "carry it out, in agent mode and a clean context", acceptPlanCommand),
  );
  withSequelFlags(reporting(plan, "revise <session> <text>", "ask for changes to it", revisePlanCommand));
  reporting(plan, "reject <session>", "turn it down", rejectPlanCommand);
  for (const command of plan.commands)
    command.option("--revision <hash>", "this revision, or the start of one", (value) => filled(value).toLowerCase());
}

function addGoalCommands(goal: Command, reporting: Add): void {
  const runs = (): Option => maxRunsOption("pause after this many Runs (default 20)");
  withSessionFlags(reporting(goal, "start <text>", "work until each --verify passes", startGoalCommand))
    .option("--assert <text>", "something that only you can accept as done; may repeat", repeated(filled))
    .addOption(runs())
    .addOption(detachOption());
  reporting(goal, "list", "list this workspace's goals", listGoalsCommand).option("--all", "those of every workspace");
  reporting(goal, "pause <session>", "stop it after the Action in hand", stopGoalCommand(false));
  withSequelFlags(reporting(goal, "resume <session>", "go on, with its budgets anew", resumeGoalCommand))
    .addOption(answerOption())
    .addOption(runs());
  withSequelFlags(
    reporting(goal, "accept <session>", "accept its assertions; its checks run once more", acceptGoalCommand),
  );
  reporting(goal, "cancel <session>", "give it up; what it changed stays", stopGoalCommand(true));
}

function addWatchCommands(watch: Command, reporting: Add): void {
  const time = milliseconds(MAX_WATCH_MS);
  const add = reporting(watch, "add <prompt>", "add a watcher, and print its id", addWatcherCommand)
    .addOption(new Option("--every <duration>", "wake this often, such as 30m").argParser(time).conflicts("cron"))
    .option("--cron <pattern>", 'wake at these local times, such as "0 9 * * 1-5"', filled)
    .option("--on-change <glob>", "wake when these files change; may repeat", repeated(filled))
    .option("--on-event <name>", "wake at qi watch fire NAME; may repeat", repeated(eventName))
    .option("--if <command>", "call the model only if this exits 0; it cannot write", filled)
    .option("--for <duration>", "expire after this long (default 7d, at most 90d)", time)
    .addOption(maxRunsOption("expire after this many Runs"))
    .option("--notify <command>", "run this on the host after each Run, with $QI_MESSAGE", filled)
    .option("--quiet-hours <hours>", "do not notify in these hours, such as 22:00-07:00", hours)
    .option("--max-interruptions <n>", "notifications in any 24 hours (default 10)", wholeNumber(MAX_INTERRUPTIONS));
  withModelFlags(add).addOption(worktreeOption());
  reporting(watch, "list", "list the live watchers of every workspace", listWatchersCommand).option(
    "--all",
    "also those that ended",
  );
  reporting(watch, "stop <watcher>", "end one, and cancel its live Run", stopWatcherCommand);
  reporting(watch, "fire <watcher-or-event> [note]", "wake one, or all that wait for an event", fireCommand);
  reporting(watch, "inbox", "show what ran, what it cost and what waits for you", inboxCommand).option(
    "--all",
    "also what you have read",
  );
}
