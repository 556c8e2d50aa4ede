// Every command.
import { Argument, Command, Option } from "commander";
import { VERSION } from "../../../proto/sys/build.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { SERVICES } from "../../../proto/sys/paths.ts";
import { type Environment, locateHome } from "../../supervisor/home.ts";
import { plain } from "../../view/text.ts";
import { complete, completionsCommand, SCRIPTS, sessionIds } from "./completions.ts";
import { configCommand } from "./config.ts";
import { attachCommand, cancelCommand, steerCommand } from "./control.ts";
import { demoCommand } from "./demo.ts";
import { deployCommand } from "./deploy.ts";
import { diffCommand } from "./diff.ts";
import { doctorCommand } from "./doctor.ts";
import { auditCommand, journalCommand } from "./inspect.ts";
import { type Add, type Flags, print } from "./invocation.ts";
import { loginCommand, logoutCommand } from "./login.ts";
import { changeMemoryCommand, listMemoryCommand } from "./memory.ts";
import { modelsCommand } from "./models.ts";
import {
  answerOption,
  baseUrl,
  configOption,
  detachOption,
  filled,
  imageOption,
  providerOption,
  repeated,
  runOption,
  sandboxOption,
  schemaOption,
  wholeNumber,
  withAttemptFlags,
  withChoiceFlags,
  withGrantFlags,
  withProviderFlags,
  withSequelFlags,
  withSessionFlags,
} from "./options.ts";
import { addRuleCommand, listsOf, policyCommand, removeRuleCommand } from "./policy.ts";
import { addEvalCommands } from "./program-eval.ts";
import { addExtensionCommands } from "./program-extensions.ts";
import { addFleetCommands } from "./program-fleet.ts";
import { addServerCommands } from "./program-servers.ts";
import { addWorkCommands } from "./program-work.ts";
import { reconcileCommand } from "./reconcile.ts";
import { compactCommand, resumeCommand, runCommand } from "./run.ts";
import { logsCommand, restartCommand, startCommand, statusCommand, stopCommand } from "./services.ts";
import {
  archiveCommand,
  deleteCommand,
  exportCommand,
  forkCommand,
  pruneCommand,
  restoreCommand,
  usageCommand,
} from "./session-storage.ts";
import { listCommand, logCommand, showCommand } from "./sessions.ts";
import { tasksCommand } from "./tasks.ts";
import { redoCommand, rewindCommand, undoCommand } from "./undo.ts";
import { applyCommand, dropCommand, listWorktreesCommand } from "./worktree.ts";

const MAX_TYPO_EDITS = 2;
/** Typed alone, these list. */
const LISTING = ["skills", "workflow", "mcp"];

/** `typed` is the first word of the command line. */
export function createProgram(environment: Environment, typed?: string): Command {
  const qi = new Command("qi")
    .description("A coding agent that can be left alone. To see it work with no key: qi demo")
    .usage("[options] [prompt | command]")
    .version(VERSION)
    .option("-C <dir>", "the workspace (default: the current directory)")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write): void => write(plain(text).replace(/^error/, "qi")) })
    .showHelpAfterError("Add --help for usage.")
    .exitOverride();
  const add: Add = (parent, usage, description, handler): Command =>
    parent
      .command(usage, {
        isDefault: usage.startsWith("chat ") || (usage.startsWith("list") && LISTING.includes(parent.name())),
      })
      .description(description)
      .action(async function (this: Command): Promise<void> {
        const invocation = { environment, home: locateHome(environment), flags: this.optsWithGlobals<Flags>() };
        process.exitCode = await handler(invocation, ...(this.processedArgs as never));
      });
  const reporting: Add = (...args): Command => add(...args).option("--json", "print JSON");
  const groups = [
    (): void => addClientCommands(qi, add, environment),
    (): void => addRunCommands(qi, reporting),
    (): void => addWorkCommands(qi, reporting),
    (): void => addExtensionCommands(qi, reporting),
    (): void => addSessionCommands(qi, reporting),
    (): void => addMemoryCommands(qi, reporting),
    (): void => addAuthorityCommands(qi, reporting),
    (): void => addServerCommands(qi, add, reporting),
    (): void => addEvalCommands(qi, reporting),
    (): void => addFleetCommands(qi, reporting),
    (): void => addOperatorCommands(qi, reporting),
  ];
  for (const addGroup of groups) {
    addGroup();
    // Declaring the rest takes milliseconds, and only completion needs them.
    if (typed !== "complete" && qi.commands.some((command) => command.name() === typed)) break;
  }
  return qi;
}

function addClientCommands(qi: Command, add: Add, environment: Environment): void {
  const chat = withSessionFlags(
    add(
      qi,
      "chat [prompt]",
      "the terminal client; also plain qi, with these flags",
      async (invocation, prompt?: string) => {
        await checkSpelling(qi, prompt);
        return (await import("./chat.ts")).chatCommand(invocation, prompt);
      },
    ),
  )
    .option("--no-safe", "lift the --safe that the Session had")
    .allowExcessArguments()
    .hook("preAction", ({ args }) => {
      if (args.length > 1)
        throw new Refusal(
          `There is no command ${args[0]}. If that was a prompt, put it in quotes. To see the commands: qi --help`,
        );
    });
  add(qi, "completions", "print a shell's completion script", completionsCommand).addArgument(
    new Argument("<shell>").choices(Object.keys(SCRIPTS)),
  );
  qi.command("complete [words...]", { hidden: true }).action((words: string[]) => {
    for (const word of complete(qi, chat, words, () => sessionIds(locateHome(environment)))) print(word);
  });
}

/** A command that is misspelt, or lacks its group, should not become a paid Run. */
async function checkSpelling(qi: Command, prompt = ""): Promise<void> {
  if (!/^[a-z]{3,}$/.test(prompt) || process.argv.includes("chat")) return;
  const { diffChars } = await import("diff");
  const near = qi.commands.find((each) => diffChars(prompt, each.name(), { maxEditLength: MAX_TYPO_EDITS }));
  const groups = qi.commands.filter(({ commands }) => commands.some((each) => each.name() === prompt));
  const meant = groups.map((group) => `qi ${group.name()} ${prompt}`).join(" or ") || (near && `qi ${near.name()}`);
  if (meant) throw new Refusal(`Did you mean ${meant}? If that was a prompt: qi chat ${prompt}`);
}

function addRunCommands(qi: Command, reporting: Add): void {
  withAttemptFlags(
    withSessionFlags(
      reporting(qi, "run <prompt>", 'do one task, headless; "-" reads the prompt from stdin', runCommand),
    ),
  )
    .addOption(detachOption())
    .addOption(schemaOption());
  withAttemptFlags(
    withSequelFlags(reporting(qi, "resume <session>", "carry on a stopped Run, with the flags it had", resumeCommand)),
  )
    .addOption(answerOption())
    .addOption(schemaOption())
    .option("--accept", "accept what it parked to have reviewed");
  withChoiceFlags(
    reporting(qi, "compact <session> [focus]", "replace a Session's older messages with a summary", compactCommand),
  ).addOption(configOption());
  reporting(qi, "attach <session>", "follow a live Run", attachCommand);
  reporting(qi, "steer <session> <text>", "tell a live Run something, at its next Step", steerCommand);
  reporting(qi, "cancel <session>", "cancel a live Run", cancelCommand);
  reporting(
    qi,
    "reconcile <session> [action]",
    "look at, and settle, an effect whose outcome is unknown",
    reconcileCommand,
  ).addOption(new Option("--as <outcome>", "what you found").choices(["completed", "failed"]));
  reporting(qi, "diff <session>", "show what the last Run changed", diffCommand)
    .addOption(runOption())
    .addOption(new Option("--all", "what the whole Session changed").conflicts("run"))
    .option("--stat", "count the lines of each file, in place of the patch");
  for (const command of [
    reporting(
      qi,
      "undo <session>",
      "reverse the last Run's changes to the workspace and its repository",
      undoCommand,
    ).addOption(runOption()),
    reporting(qi, "redo <session>", "reverse the last undo or rewind", redoCommand).addOption(runOption()),
    reporting(
      qi,
      "rewind <session>",
      "take files and conversation back to before the last prompt",
      rewindCommand,
    ).addOption(runOption("back to before this Run, such as r2")),
  ]) {
    command
      .option("--dry-run", "only show what would happen")
      .option("--force", "also overwrite files that someone changed since")
      .option("-y, --yes", "do not ask");
  }
}

function addSessionCommands(qi: Command, reporting: Add): void {
  reporting(qi, "log <session>", "print a Session's events", logCommand);
  reporting(qi, "audit <session>", "check a Session's log against its hashes and the journal", auditCommand);
  reporting(qi, "tasks <session>", "list a Session's background tasks", tasksCommand).option(
    "--stop <task>",
    'stop one, or "all"',
    filled,
  );
  const worktree = qi.command("worktree").description("list, apply and drop what --worktree Runs did");
  reporting(worktree, "list", "list this workspace's worktrees", listWorktreesCommand).option(
    "--all",
    "those of every workspace",
  );
  reporting(worktree, "apply <session>", "bring its changes into the workspace, and remove it", applyCommand)
    .option("--dry-run", "only show what would happen")
    .option("--force", "overwrite your own conflicting changes, and give up what cannot be applied")
    .option("-y, --yes", "do not ask");
  reporting(worktree, "drop <session>", "remove it, with its changes", dropCommand).option("-y, --yes", "do not ask");
  const sessions = qi.command("sessions").description("list, show, fork, export, archive and delete Sessions");
  reporting(sessions, "list", "list this workspace's Sessions, newest first", listCommand)
    .option("--all", "those of every workspace")
    .option("--archived", "the archived ones");
  reporting(sessions, "show <session>", "show a Session's Runs", showCommand);
  reporting(
    sessions,
    "fork <session>",
    "copy a Session up to the end of a Run, and print the new id",
    forkCommand,
  ).addOption(runOption());
  reporting(sessions, "export <session>", "print a whole Session", exportCommand).addOption(
    new Option("--format <format>", "markdown by default").choices(["markdown", "jsonl"]),
  );
  reporting(sessions, "archive <session>", "put a Session away", archiveCommand);
  reporting(sessions, "restore <session>", "bring an archived Session back", restoreCommand);
  reporting(sessions, "delete <session>", "delete a Session for good", deleteCommand)
    .option("--force", "even with an open worktree")
    .option("-y, --yes", "do not ask");
  reporting(sessions, "usage", "show the disk space that Qi and its store for undo take", usageCommand);
  reporting(sessions, "prune", "free the space of caches; every Session and undo stays", pruneCommand);
}

function addMemoryCommands(qi: Command, reporting: Add): void {
  const memory = qi.command("memory").description("list and change what later Runs are told");
  const scope = (what: string): Option => new Option("--scope <scope>", what).choices(["project", "session", "user"]);
  reporting(memory, "add <text>", "remember something", changeMemoryCommand("add")).addOption(
    scope("where it holds (default: project, or with --session that Session)"),
  );
  reporting(memory, "list", "list the memories that hold here, and proposals", listMemoryCommand)
    .addOption(scope("only these"))
    .option("--all", "also those that were corrected or forgotten");
  reporting(memory, "accept <memory>", "confirm one that the model proposed", changeMemoryCommand("accept"));
  reporting(memory, "correct <memory> <text>", "replace one", changeMemoryCommand("correct"));
  reporting(memory, "forget <memory>", "stop using one, or turn a proposal down", changeMemoryCommand("forget"));
  reporting(
    memory,
    "promote <memory>",
    "move one from a Session to its project, or from there to all projects",
    changeMemoryCommand("promote"),
  );
  reporting(memory, "pin <memory>", "have every Run told of it", changeMemoryCommand("pin"));
  reporting(memory, "unpin <memory>", "have only the Runs that it matches told of it", changeMemoryCommand("unpin"));
  for (const command of memory.commands)
    command.option("--session <id>", "the Session, for its own memories").addOption(configOption());
}

function addAuthorityCommands(qi: Command, reporting: Add): void {
  reporting(qi, "login [provider]", "seal a provider's key, read from the terminal or stdin", loginCommand)
    .addOption(providerOption())
    .option("--base-url <url>", "the address that the key is for, if not the provider's own", baseUrl)
    .option("--list", "show the stored logins instead")
    .addOption(configOption());
  reporting(qi, "models", "list the models that can be used now", modelsCommand)
    .addOption(providerOption())
    .option("--base-url <url>", "ask this server too", baseUrl)
    .addOption(configOption());
  reporting(qi, "logout [provider]", "delete a stored key", logoutCommand)
    .addOption(providerOption())
    .option("--all", "every one");
  const policy = withGrantFlags(
    reporting(qi, "policy", "show what the broker would allow a Run here, and why", policyCommand),
  ).option("--command <line>", "try this command line; may repeat", repeated(filled));
  for (const command of [
    reporting(policy, "add", "remember a rule in this project's policy.toml", addRuleCommand),
    reporting(policy, "remove", "take a rule out of it", removeRuleCommand),
  ]) {
    command
      .addArgument(new Argument("<list>", "which list").choices(Object.keys(listsOf())))
      .argument("<value>", "the rule", filled);
  }
  reporting(
    qi,
    "trust",
    "use this repository's policy, hooks, MCP servers and packages, as they are now",
    async (invocation) => (await import("./trust.ts")).trustCommand(invocation),
  )
    .option("--dry-run", "only show what it sets")
    .addOption(new Option("--revoke", "take the trust back").conflicts("dryRun"))
    .option("-y, --yes", "do not ask");
}

function addOperatorCommands(qi: Command, reporting: Add): void {
  const services = qi.command("services").description("inspect and control the background processes");
  const name = new Argument("[name]", "only this one").choices(["supervisor", ...SERVICES]);
  reporting(services, "status", "show the processes; starts nothing", statusCommand).addArgument(name);
  reporting(services, "start", "start them", startCommand);
  reporting(services, "stop", "cancel live Runs and tasks, and stop them", stopCommand);
  reporting(services, "restart", "stop and start them, or replace one", restartCommand).addArgument(name);
  reporting(services, "logs", "print the end of their logs", logsCommand).addArgument(name);
  reporting(
    services,
    "deploy <dir>",
    "lay out certificates for running them under docker compose",
    deployCommand,
  ).option("--port <n>", "the first of the five loopback ports (default 7401)", wholeNumber(65_531));
  reporting(qi, "journal <session>", "show the journal's record of a Session's effects", journalCommand);
  reporting(qi, "config", "check the configuration, and show each setting with its source", configCommand)
    .addArgument(new Argument("[action]").choices(["show"]))
    .addOption(configOption());
  withProviderFlags(reporting(qi, "doctor", "check that this machine can run Qi", doctorCommand))
    .addOption(configOption())
    .addOption(sandboxOption())
    .addOption(imageOption());
  reporting(qi, "demo", "fix a sample project with a scripted model: no key, no network", demoCommand).addOption(
    sandboxOption(),
  );
}
