// Shell completions. Each shell's script asks `qi` itself, so they follow its commands and flags.

import { existsSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { Argument, type Command } from "commander";
import { required } from "../../../proto/sys/errors.ts";
import { projectDirectory, projectName } from "../../../proto/sys/paths.ts";
import { CAPABILITIES } from "../../settings/choices.ts";
import { locateHome } from "../../supervisor/home.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print } from "./invocation.ts";

const SCRIPTS: Record<string, string> = {
  bash: `_qi() {
  local IFS=$'\\n'
  COMPREPLY=($(qi complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _qi qi`,
  zsh: `_qi() {
  local -a found
  found=(\${(f)"$(qi complete -- "\${(@)words[2,CURRENT]}")"})
  (( $#found )) && compadd -a found || _files
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
compdef _qi qi`,
  fish: `function _qi
  set -l found (qi complete -- (commandline -opc)[2..] (commandline -ct | string collect --allow-empty))
  set -q found[1]; and printf '%s\\n' $found; or __fish_complete_path (commandline -ct)
end
complete -c qi -f -a '(_qi)'`,
};

export function declareCompletionCommands(qi: CommandGroup): void {
  qi.addWithoutJson("completions", "print a shell's completion script", completionsCommand).addArgument(
    new Argument("<shell>").choices(Object.keys(SCRIPTS)),
  );
  qi.command.command("complete [words...]", { hidden: true }).action((words: string[]) => {
    const chat = required(
      qi.command.commands.find((each) => each.name() === "chat"),
      "qi chat",
    );
    const listIds = (): string[] => sessionIds(locateHome(qi.environment));
    for (const word of complete(qi.command, chat, words, listIds)) print(word);
  });
}

async function completionsCommand(_: Invocation, shell: string): Promise<undefined> {
  return print(SCRIPTS[shell] ?? "");
}

/** What the last word could be. `fallback` takes the flags that come with no command. */
function complete(root: Command, fallback: Command, words: readonly string[], sessions: () => string[]): string[] {
  // bash makes a word of the = in --flag=value, and the others do not.
  const [, flag, value = ""] = /^(--[\w-]+)=(.*)/.exec(words.at(-1) ?? "") ?? [];
  if (flag)
    return complete(root, fallback, [...words.slice(0, -1), flag, value], sessions).map((each) => `${flag}=${each}`);
  const before = words.slice(0, -1).filter((word) => word !== "=");
  const last = words.at(-1)?.replace(/^=$/, "") ?? "";
  const command = before.reduce((parent, word) => parent.commands.find((each) => each.name() === word) ?? parent, root);
  const options = [...(command === root ? fallback : command).options, ...root.options];
  const taking = options.find(({ long, short, required }) => required && [long, short].includes(before.at(-1) ?? ""));
  const takesId = command.registeredArguments[0]?.name() === "session";
  const named = (): string[] => [
    ...root
      .createHelp()
      .visibleCommands(command)
      .map((each) => each.name()),
    ...command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
    ...(takesId && before.at(-1) === command.name() ? sessions() : []),
  ];
  const values = (): string[] => {
    if (taking?.long === "--allow") return CAPABILITIES.map((name) => last.slice(0, last.lastIndexOf(",") + 1) + name);
    return taking?.long === "--session" ? sessions() : (taking?.argChoices ?? []);
  };
  const flags = [...options.map(({ long, short }) => long ?? short ?? ""), "--help"];
  return (taking ? values() : last.startsWith("-") ? flags : named()).filter((each) => each.startsWith(last));
}

/** From their directories, since a Tab should start no service. */
function sessionIds(home: string): string[] {
  const directory = join(projectDirectory(home, projectName(realpathSync("."))), "sessions");
  return existsSync(directory) ? readdirSync(directory) : [];
}
