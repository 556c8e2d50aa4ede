// Matches the policy's rules for commands against a parsed line. An approval applies only if all that the line runs
// is known and approved. A ban applies to anything that might be the banned command.
import { basename } from "node:path";
import { MAX_DEPTH, parseCommandLine, type Word } from "./command-line.ts";

/** These programs have another command among their arguments. */
const WRAPPER =
  /^(env|command|builtin|exec|sudo|doas|time|timeout|nice|ionice|nohup|setsid|stdbuf|xargs|find|busybox|watch|flock|npx|bunx|uvx)$/;
/** These programs can take a whole command line as text. */
const INTERPRETER = /^((ba|da|z|k|a)?sh|eval|trap|watch|env)$/;
/** A wrapper's command is looked for among this many of its arguments. */
const MAX_WRAPPER_WORDS = 64;
const UNKNOWN_PROGRAM = "The policy forbids some commands, so write each program's name out.";
const UNREADABLE_LINE = "The policy forbids some commands, and this line cannot be parsed to tell.";

/** Whether every command in the line is one of the rules, word for word. A rule's last `*` is any further arguments. */
export function isApproved(rules: readonly string[], line: string): boolean {
  const { commands, isPlain } = parseCommandLine(line);
  if (!isPlain || commands.length === 0) return false;
  return commands.every((words) => rules.some((rule) => matchesApproval(words, rule)));
}

function matchesApproval(words: Word[], rule: string): boolean {
  const takesMoreWords = /\s\*$/.test(rule);
  const ruleWords = parseRule(takesMoreWords ? rule.slice(0, -1) : rule);
  if (ruleWords.length === 0) return false;
  if (words.length > ruleWords.length && !takesMoreWords) return false;
  return ruleWords.every((word, index) => word !== undefined && word === words[index]);
}

/**
 * Returns why the rules forbid the line, or undefined if they do not. Text that is typed into a background task may be
 * in any language, so with `isTaskInput` it need not parse, and its programs need not be known.
 */
export function findBan(rules: readonly string[], line: string, isTaskInput = false, depth = 0): string | undefined {
  if (rules.length === 0) return undefined;
  const { commands, hasSyntaxError, isTooDeep } = parseCommandLine(line);
  if ((hasSyntaxError && !isTaskInput) || isTooDeep || depth > MAX_DEPTH) return UNREADABLE_LINE;
  for (const [program, ...args] of commands) {
    if (program === undefined) {
      if (isTaskInput) continue;
      return UNKNOWN_PROGRAM;
    }
    const wrappedWords = listWrappedWords(basename(program), args);
    if (!isTaskInput && wrapsUnknownProgram(wrappedWords)) return UNKNOWN_PROGRAM;
    // A wrapper's own options are not known, so its command may start at any of these words.
    const wrappedCommands = wrappedWords.slice(0, MAX_WRAPPER_WORDS).map((_, start) => wrappedWords.slice(start));
    for (const command of [[program, ...args], ...wrappedCommands]) {
      const ban = findBanOnCommand(rules, command, depth);
      if (ban) return ban;
    }
  }
  return undefined;
}

function findBanOnCommand(rules: readonly string[], command: Word[], depth: number): string | undefined {
  const [program = "", ...args] = command;
  const rule = rules.find((each) => matchesBan(program, args, each));
  if (rule) return `The policy forbids \`${rule}\`, in commands.deny.`;
  const script = findScript(basename(program), args);
  return script ? findBan(rules, script, false, depth + 1) : undefined;
}

/** Returns the arguments among which a wrapper's command starts, and none for any other program. */
function listWrappedWords(program: string, args: Word[]): Word[] {
  if (!WRAPPER.test(program)) return [];
  const onlyLooksUp = program === "command" && /^-[vV]$/.test(args[0] ?? "");
  if (onlyLooksUp) return [];
  if (program !== "find") return args;
  const execOption = args.findIndex((word) => /^-(exec|ok)/.test(word ?? ""));
  return execOption < 0 ? [] : args.slice(execOption + 1);
}

/** The wrapped program is taken to be the first word that is no option, assignment or number. */
function wrapsUnknownProgram(wrappedWords: Word[]): boolean {
  const index = wrappedWords.findIndex((word) => !/^-|=|^\d/.test(word ?? ""));
  return index >= 0 && wrappedWords[index] === undefined;
}

/** Returns the text that `sh -c`, `eval` or the like is given. A word that is not known becomes a variable there. */
function findScript(program: string, args: Word[]): string | undefined {
  if (!INTERPRETER.test(program)) return undefined;
  const words = args.map((word) => word ?? "$unknown");
  if (/^(eval|trap|watch)$/.test(program)) {
    const start = words.findIndex((word) => !/^-|^\d/.test(word));
    return words.slice(start).join(" ");
  }
  const scriptOption = program === "env" ? /^-S$/ : /^-[a-z]*c[a-z]*$/;
  const optionIndex = words.findIndex((word) => scriptOption.test(word));
  if (optionIndex < 0) return undefined;
  const rest = words.slice(optionIndex + 1);
  const operands = rest.filter((word) => !word.startsWith("-"));
  // In `bash -c -o errexit SCRIPT`, the first operand belongs to -o.
  return rest[0] === "-o" ? operands[1] : operands[0];
}

/** A ban matches the same program with all of the rule's arguments, so `rm -rf` also bans `/bin/rm -v -f -r x`. */
function matchesBan(program: string, args: Word[], rule: string): boolean {
  const [ruleProgram, ...ruleArgs] = parseRule(rule).filter((word) => word !== undefined);
  if (!ruleProgram || basename(ruleProgram) !== basename(program)) return false;
  const shortOptions = args.filter((word) => word !== undefined && /^-[^-]/.test(word)).join("");
  const subcommandIndex = args.findIndex((word) => !word?.startsWith("-"));
  const isSubcommandUnknown = subcommandIndex >= 0 && args[subcommandIndex] === undefined;
  return ruleArgs.every((ruleArg, index) => {
    if (args.some((arg) => arg === ruleArg || arg?.startsWith(`${ruleArg}=`))) return true;
    if (/^-\w+$/.test(ruleArg)) return [...ruleArg].every((letter) => shortOptions.includes(letter));
    return index === 0 && isSubcommandUnknown;
  });
}

function parseRule(rule: string): Word[] {
  return parseCommandLine(rule).commands[0] ?? [];
}
