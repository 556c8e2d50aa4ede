// Every command and flag.
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { VERSION } from "../proto/runtime/build.ts";
import { SERVICES } from "../proto/runtime/paths.ts";
import { configCommand } from "./commands/config.ts";
import { attachCommand, cancelCommand, steerCommand } from "./commands/control.ts";
import { demoCommand } from "./commands/demo.ts";
import { doctorCommand } from "./commands/doctor.ts";
import { auditCommand, journalCommand, policyCommand } from "./commands/inspect.ts";
import type { Flags, Invocation } from "./commands/invocation.ts";
import { reconcileCommand } from "./commands/reconcile.ts";
import { resumeCommand, runCommand } from "./commands/run.ts";
import { logsCommand, restartCommand, startCommand, statusCommand, stopCommand } from "./commands/services.ts";
import { listCommand, logCommand, showCommand } from "./commands/sessions.ts";
import {
  archiveCommand,
  deleteCommand,
  exportCommand,
  forkCommand,
  pruneCommand,
  restoreCommand,
  usageCommand,
} from "./commands/shelves.ts";
import { diffCommand, redoCommand, undoCommand } from "./commands/undo.ts";
import { addressProblem, CAPABILITIES, EFFORTS, MAX_STEPS, MODES, SANDBOXES } from "./config/choices.ts";
import { type Environment, locateHome } from "./home.ts";
import { plain } from "./view/text.ts";

/** Returns its exit code, if that is not 0. */
type Handler = (invocation: Invocation, ...args: string[]) => Promise<number | undefined>;

type Add = (parent: Command, usage: string, description: string, handler: Handler) => Command;

export function createProgram(environment: Environment): Command {
  const qi = new Command("qi")
    .description("A coding agent that can be left alone. To see it work with no key: qi demo")
    .version(VERSION)
    .option("-C <dir>", "the workspace (default: the current directory)")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write): void => write(plain(text).replace(/^error/, "qi")) })
    .showHelpAfterError("Add --help for usage.")
    .exitOverride();
  const add: Add = (parent, usage, description, handler): Command =>
    parent
      .command(usage)
      .description(description)
      .action(async function (this: Command): Promise<void> {
        const invocation = { environment, home: locateHome(environment), flags: this.optsWithGlobals<Flags>() };
        process.exitCode = await handler(invocation, ...this.processedArgs);
      });
  const reporting: Add = (...args): Command => add(...args).option("--json", "print JSON");
  addRunCommands(qi, add, reporting);
  addSessionCommands(qi, reporting);
  addOperatorCommands(qi, reporting);
  return qi;
}

function addRunCommands(qi: Command, add: Add, reporting: Add): void {
  withRunFlags(reporting(qi, "run <prompt>", 'do one task, headless; "-" reads the prompt from stdin', runCommand))
    .addOption(new Option("--session <id>", "go on in this Session").conflicts("continue"))
    .option("--continue", "go on in this workspace's latest Session");
  withRunFlags(reporting(qi, "resume <id>", "carry on a stopped Run, with the flags it had", resumeCommand))
    .option("--no-safe", "lift the --safe that the Run had")
    .option("--accept", "accept what the Run changed in its check's own files");
  reporting(qi, "attach <id>", "follow a live Run", attachCommand);
  add(qi, "steer <id> <text>", "tell a live Run something, at its next Step", steerCommand);
  add(qi, "cancel <id>", "cancel a live Run", cancelCommand);
  reporting(
    qi,
    "reconcile <id> [action]",
    "look at, and settle, an effect whose outcome is unknown",
    reconcileCommand,
  ).addOption(new Option("--as <outcome>", "what you found").choices(["completed", "failed"]));
  reporting(qi, "diff <id>", "show what the last Run changed", diffCommand).addOption(runOption());
  for (const command of [
    reporting(qi, "undo <id>", "reverse the last Run's changes to the workspace", undoCommand),
    reporting(qi, "redo <id>", "reverse the last undo", redoCommand),
  ]) {
    command
      .addOption(runOption())
      .option("--dry-run", "only show what would happen")
      .option("--force", "also overwrite files that someone changed since")
      .option("-y, --yes", "do not ask");
  }
}

function addSessionCommands(qi: Command, reporting: Add): void {
  reporting(qi, "log <id>", "print a Session's events", logCommand);
  reporting(qi, "audit <id>", "check a Session's log against its hashes and the journal", auditCommand);
  const sessions = qi.command("sessions").description("list, show, fork, export, archive and delete Sessions");
  reporting(sessions, "list", "list this workspace's Sessions, newest first", listCommand)
    .option("--all", "those of every workspace")
    .option("--archived", "the archived ones");
  reporting(sessions, "show <id>", "show a Session's Runs", showCommand);
  reporting(
    sessions,
    "fork <id>",
    "copy a Session up to the end of a Run, and print the new id",
    forkCommand,
  ).addOption(runOption());
  reporting(sessions, "export <id>", "print a whole Session", exportCommand).addOption(
    new Option("--format <format>", "markdown by default").choices(["markdown", "jsonl"]),
  );
  reporting(sessions, "archive <id>", "put a Session away", archiveCommand);
  reporting(sessions, "restore <id>", "bring an archived Session back", restoreCommand);
  reporting(sessions, "delete <id>", "delete a Session for good", deleteCommand).option("-y, --yes", "do not ask");
  reporting(sessions, "usage", "show the disk space that Qi takes", usageCommand);
  reporting(sessions, "prune", "free the space of caches; every Session and undo stays", pruneCommand);
}

function addOperatorCommands(qi: Command, reporting: Add): void {
  const services = qi.command("services").description("inspect and control the background processes");
  const name = new Argument("[name]", "only this one").choices(["supervisor", ...SERVICES]);
  reporting(services, "status", "show the processes; starts nothing", statusCommand).addArgument(name);
  reporting(services, "start", "start them", startCommand);
  reporting(services, "stop", "cancel live Runs, and stop them", stopCommand);
  reporting(services, "restart", "stop and start them, or replace one", restartCommand).addArgument(name);
  reporting(services, "logs", "print the end of their logs", logsCommand).addArgument(name);
  reporting(qi, "journal <id>", "show the journal's record of a Session's effects", journalCommand);
  withGrantFlags(reporting(qi, "policy", "show what the broker would allow a Run here, and why", policyCommand));
  reporting(qi, "config", "check the configuration, and show each setting with its source", configCommand)
    .addArgument(new Argument("[action]").choices(["show"]))
    .addOption(configOption());
  reporting(qi, "doctor", "check that this machine can run Qi", doctorCommand)
    .addOption(configOption())
    .addOption(sandboxOption());
  reporting(qi, "demo", "fix a sample project with a scripted model: no key, no network", demoCommand).addOption(
    sandboxOption(),
  );
}

function withGrantFlags(command: Command): Command {
  return command
    .option("--allow <list>", `grant some of: ${CAPABILITIES.join(",")}`, capabilities)
    .option(
      "--verify <command>",
      "a check that must pass when the model stops; may repeat",
      (value, earlier: string[] = []) => [...earlier, filled(value)],
    )
    .option("--safe", "only read, whatever is granted")
    .addOption(new Option("--mode <mode>", "ask and plan only read").choices(MODES))
    .addOption(sandboxOption())
    .addOption(configOption());
}

function withRunFlags(command: Command): Command {
  return withGrantFlags(command)
    .option("--provider <name>", "a built-in or configured provider", (value) => filled(value).toLowerCase())
    .option("--model <name>", "the provider's name for the model", filled)
    .option("--base-url <url>", "the provider's address", baseUrl)
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .option("--max-steps <n>", `model calls, the last being a hand-off (default 200, at most ${MAX_STEPS})`, steps)
    .option("--detach", "print the Session's id, and leave the Run going");
}

function runOption(): Option {
  return new Option("--run <run>", "this Run, such as r2").argParser((value) =>
    filled(value).toLowerCase().replace(/^r?/, "r"),
  );
}

function sandboxOption(): Option {
  return new Option("--sandbox <kind>", "where commands run; host is no sandbox").choices(SANDBOXES);
}

function configOption(): Option {
  return new Option("--config <file>", "in place of $QI_HOME/config.toml").argParser(filled);
}

function filled(value: string): string {
  if (!value.trim()) throw new InvalidArgumentError("It is empty.");
  return value;
}

function capabilities(list: string, earlier: string[] = []): string[] {
  const names = list
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const unknown = names.find((name) => !CAPABILITIES.some((known) => known === name));
  if (unknown) throw new InvalidArgumentError(`There is no grant ${unknown}. Choose from ${CAPABILITIES.join(",")}.`);
  return [...earlier, ...names];
}

function steps(value: string): number {
  if (!/^[1-9]\d*$/.test(value) || Number(value) > MAX_STEPS)
    throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_STEPS}.`);
  return Number(value);
}

function baseUrl(value: string): string {
  const problem = addressProblem(value);
  if (problem) throw new InvalidArgumentError(`It ${problem}.`);
  return value;
}
