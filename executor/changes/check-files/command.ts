// Follows a check's command through package scripts, Makefiles and shell scripts, to learn which tools it runs and which
// files it names.

import { posix } from "node:path";
import { CHECK_TOOLS, type CheckTool } from "../../../proto/domain/check-tools.ts";
import { stripRoot } from "../../files/path-info.ts";
import { ancestorsOf } from "../../files/tree/encoded-paths.ts";
import { resolveWord, splitCommands } from "../../syntax/shell-words.ts";
import { listRecipes, MAKEFILES } from "./makefile.ts";

/** Returns a file's text by its path in the workspace, or an empty text if there is no such file. */
export type ReadText = (path: string) => string;

/** Matches the words before a program's own name. */
const LAUNCHER =
  /^(?:\w+=\S*|env|exec|command|time|timeout \S+|cross-env|nyc|c8|npx|bunx|uvx|corepack|coverage run|(?:npm|pnpm|yarn|bundle) (?:exec|dlx)|(?:uv|poetry|pipenv|pdm|hatch) run|(?:\S*\/)?python[\d.]* (?:-\w )*-m|--?(?:y|m|yes|no-install|frozen|locked|offline|no-sync)) /;
const PACKAGE_MANAGERS = /^(npm|pnpm|yarn|bun)$/;
const SCRIPT_RUNNERS = /^(run-[sp]|npm-run-all|concurrently|turbo|nx|lerna)$/;
const SHELLS = /^(sh|bash|zsh|dash|source|\.)$/;
const INTERPRETERS = /^(node|tsx|ts-node|deno|bun|python[\d.]*|ruby|perl|php)$/;
/** These take product code as their operands. */
const COMPILERS = /^(g?cc|[gc]\+\+|clang(\+\+)?|rustc|javac|kotlinc|go)$/;
const SHELL_BUILTINS = /^(cd|echo|printf|set|export|exit|true|test|\[)$/;
const SETTINGS_FLAGS = /^(-c|-r|--config|--config-file|--rcfile|--require|--import)$/;
/** Matches the paths of scripts that are likely to be a part of a check, and not the program that it tests. */
const CHECKING_SCRIPT =
  /test|spec|check|lint|verify|run|(^|\/)(ci|scripts?|tools|hack|\.\w+)\/|(gradlew|mvnw|manage\.py)$/i;
/** This bounds the work on scripts that call each other. */
const MAX_SCRIPTS = 200;

export class CheckCommand {
  readonly tools: Set<CheckTool> = new Set();
  /** Whether it runs a Python file, which may be made of unittest's tests. */
  runsPython = false;
  /** Whether a failing test can keep a later runner or linter from running, as in `pytest && mypy`. */
  mayStopAtFailedTest = false;
  /** A test runner has come earlier, and the next command may run only if that passes. */
  #dependsOnTests = false;
  #hasUnknownProgram = false;
  /** The paths for which `names` is true. */
  readonly #named = new Set<string>();
  /** The package scripts that it runs. In a monorepo it may run them in any package. */
  readonly #scriptNames = new Set<string>();
  readonly #followed = new Set<string>();
  readonly #read: ReadText;

  /** `origin` is the workspace's absolute path, by which the command may name files. */
  constructor(command: string, origin: string, read: ReadText) {
    this.#read = read;
    this.#follow(stripRoot(command, origin), ".", true);
  }

  get usesLinter(): boolean {
    return [...this.tools].some(({ kind }) => kind === "linter");
  }

  get isOnlyLinters(): boolean {
    return this.usesLinter && !this.#hasUnknownProgram && [...this.tools].every(({ kind }) => kind === "linter");
  }

  /** Whether the file is one of the command's scripts, or one that it names to a program other than a compiler or linter. */
  names(path: string): boolean {
    for (const directory of ancestorsOf(path))
      for (const script of [...this.#scriptNames]) this.#followScript(script, directory);
    return this.#named.has(path);
  }

  /** `isDirect` is false inside a Makefile or a shell script, where most words are the product's files. */
  #follow(script: string, start: string, isDirect: boolean): void {
    const commands = splitCommands(script, start);
    for (const [index, { directory, words: given, end, isUnconditional }] of commands.entries()) {
      // A script may have `set -e`, and make stops at a failed line, so only a command line is known to go on.
      if (isDirect && isUnconditional) this.#dependsOnTests = false;
      const words = withoutLaunchers(given);
      const isCompared = end === "|" && /^(diff|cmp|grep)$/.test(commands[index + 1]?.words[0] ?? "");
      const isCaptured = end === ")" && commands[index - 1]?.words.at(-1)?.endsWith("$");
      // A script whose output the check examines is what it tests.
      if ((isCompared || isCaptured) && runsProduct(words)) this.#hasUnknownProgram = true;
      else if (words.length > 0) this.#followCommand(words, directory, isDirect);
    }
  }

  #followCommand([first = "", ...args]: string[], directory: string, isDirect: boolean): void {
    const program = posix.basename(first);
    const tool = findTool(program, args);
    if (tool) this.#noteTool(tool);
    if (first.includes("/")) this.#named.add(resolveWord(directory, first));
    if (PACKAGE_MANAGERS.test(program) || SCRIPT_RUNNERS.test(program)) this.#followPackageManager(args, directory);
    else if (/^g?make$/.test(program)) this.#followMake(args, directory);
    else if (!tool && SHELLS.test(program)) this.#followShell(args, directory, isDirect);
    else if (!tool && first.includes("/") && this.#isShellScript(resolveWord(directory, first)))
      this.#followShell([first], directory, isDirect);
    else if (tool || !SHELL_BUILTINS.test(program)) this.#noteProgram(program, args, tool, directory, isDirect);
  }

  #noteTool(tool: CheckTool): void {
    this.tools.add(tool);
    this.mayStopAtFailedTest ||= this.#dependsOnTests;
    this.#dependsOnTests ||= tool.kind === "runner";
  }

  #noteProgram(
    program: string,
    args: string[],
    tool: CheckTool | undefined,
    directory: string,
    isDirect: boolean,
  ): void {
    if (!tool) this.#hasUnknownProgram = true;
    const words = args.flatMap((word) => word.split("="));
    const takesProductCode = tool?.kind === "linter" || COMPILERS.test(program) || args.includes("--doctest-modules");
    const namesAll = (isDirect || program === "diff" || program === "cmp") && !takesProductCode;
    const isScript = (word: string): boolean => INTERPRETERS.test(program) && !tool && word === firstOperand(args);
    const isSettings = (index: number): boolean =>
      SETTINGS_FLAGS.test(words[index - 1] ?? "") && !COMPILERS.test(program);
    for (const [index, word] of words.entries())
      if (namesAll || isScript(word) || isSettings(index)) this.#named.add(resolveWord(directory, word));
    if (program.startsWith("python") || program.endsWith(".py")) this.runsPython = true;
  }

  #followShell(args: string[], directory: string, isDirect: boolean): void {
    const operand = firstOperand(args);
    if (args.some((word) => /^-\w*c$/.test(word))) {
      this.#follow(operand, directory, isDirect);
      return;
    }
    // A script often finds its neighbours through a variable, as in "$(dirname "$0")/lib.sh".
    const path = resolveWord(directory, operand.replace(/^.*\$[^/]*\//, ""));
    const text = this.#isNew(path) ? this.#read(path) : "";
    if (!text) this.#hasUnknownProgram = true;
    this.#named.add(path);
    this.#follow(text, directory, false);
  }

  #followPackageManager(args: string[], start: string): void {
    const flag = args.findIndex((word) => /^(--prefix|--dir|--cwd|-C)$/.test(word));
    const directory = flag < 0 ? start : resolveWord(start, args[flag + 1] ?? ".");
    const names = args.filter((word) => !word.startsWith("-")).map((word) => (word === "t" ? "test" : word));
    for (const name of names) this.#scriptNames.add(name);
    const scripts = names.filter((name) => this.#followScript(name, directory));
    const runsOtherPackages = args.some((word) =>
      /^(-r|-w|-F|--(recursive|filter|workspace).*|workspaces?)$/.test(word),
    );
    if (runsOtherPackages) this.#hasUnknownProgram = true;
    // Yarn and pnpm also run an installed program by its name.
    else if (scripts.length === 0 && args.length > 0) this.#followCommand(args, directory, true);
  }

  /** Returns whether the package has such a script. */
  #followScript(name: string, directory: string): boolean {
    const scripts: Record<string, unknown> = Object(
      parseJson(this.#read(posix.join(directory, "package.json"))).scripts,
    );
    if (typeof scripts[name] !== "string") return false;
    const lines = [`pre${name}`, name, `post${name}`].map((each) => scripts[each]);
    if (this.#isNew(`${name} in ${directory}`))
      for (const line of lines) if (typeof line === "string") this.#follow(line, directory, true);
    return true;
  }

  #followMake(args: string[], start: string): void {
    const wordAfter = (flag: string): string | undefined =>
      args.includes(flag) ? args[args.indexOf(flag) + 1] : undefined;
    const directory = resolveWord(start, wordAfter("-C") ?? ".");
    const given = wordAfter("-f");
    const files = (given ? [given] : MAKEFILES).map((name) => resolveWord(directory, name));
    for (const file of files) this.#named.add(file);
    if (!this.#isNew(`make ${args.join(" ")} in ${directory}`)) return;
    const { recipes, included } = listRecipes(files.map(this.#read).find(Boolean) ?? "", args);
    for (const file of included) this.#named.add(resolveWord(directory, file));
    if (recipes.length === 0 || included.length > 0) this.#hasUnknownProgram = true;
    for (const recipe of recipes) this.#follow(recipe, directory, false);
  }

  #isShellScript(path: string): boolean {
    return path.endsWith(".sh") || (!/[/~]|\.\./y.test(path) && /^#!.*\b(ba|z|da)?sh\b/.test(this.#read(path)));
  }

  #isNew(key: string): boolean {
    if (this.#followed.has(key) || this.#followed.size >= MAX_SCRIPTS) return false;
    this.#followed.add(key);
    return true;
  }
}

/** Whether a command starts a script of the project's whose path suggests no part in a check. */
function runsProduct([first = "", ...args]: string[]): boolean {
  const program = posix.basename(first);
  const takesScript = /^(ba|z|da)?sh$/.test(program) || INTERPRETERS.test(program);
  const script = takesScript ? firstOperand(args) : first;
  const isScript = takesScript ? /^[\w./-]+\.\w+$/.test(script) : script.includes("/");
  return isScript && !CHECKING_SCRIPT.test(script) && !findTool(program, args);
}

function withoutLaunchers(words: string[]): string[] {
  const launcher = LAUNCHER.exec(`${words.map((word) => word.replace(/\s/g, "_")).join(" ")} `)?.[0];
  return launcher ? withoutLaunchers(words.slice(launcher.split(" ").length - 1)) : words;
}

function findTool(program: string, args: string[]): CheckTool | undefined {
  // A runner may also be started as a script, as in `node node_modules/jest/bin/jest.js`.
  const script = INTERPRETERS.test(program) ? posix.basename(firstOperand(args)).replace(/\.[cm]?js$/, "") : undefined;
  const starts = (command: string): boolean => {
    const [name, subcommand] = command.split(" ");
    return (name === program || name === script) && (subcommand === undefined || args.includes(subcommand));
  };
  return CHECK_TOOLS.find(({ commands }) => commands.some(starts));
}

function firstOperand(args: string[]): string {
  return args.find((word) => !word.startsWith("-")) ?? "";
}

function parseJson(text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text || "{}"));
  } catch {
    // An invalid package.json has no scripts that could run.
    return {};
  }
}
