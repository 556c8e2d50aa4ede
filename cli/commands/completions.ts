// Shell completions. Each shell's script asks `qi` itself, so they follow its commands and flags.
import type { Command } from "commander";
import { type Invocation, print } from "./invocation.ts";

export const SCRIPTS: Record<string, string> = {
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
compdef _qi qi`,
  fish: "complete -c qi -a '(qi complete -- (commandline -opc)[2..] (commandline -ct | string collect --allow-empty))'",
};

export async function completionsCommand(_: Invocation, shell: string): Promise<undefined> {
  return print(SCRIPTS[shell] ?? "");
}

/** What the last word could be. `fallback` takes the flags that come with no command. */
export function complete(root: Command, fallback: Command, words: readonly string[]): string[] {
  const [before, last = ""] = [words.slice(0, -1), words.at(-1)];
  const command = before.reduce((parent, word) => parent.commands.find((each) => each.name() === word) ?? parent, root);
  const options = [...(command === root ? fallback : command).options, ...root.options];
  const taking = options.find(({ long, short, required }) => required && [long, short].includes(before.at(-1) ?? ""));
  const named = [
    ...root
      .createHelp()
      .visibleCommands(command)
      .map((each) => each.name()),
    ...command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
  ];
  const flags = [...options.map(({ long, short }) => long ?? short ?? ""), "--help"];
  return (taking ? (taking.argChoices ?? []) : last.startsWith("-") ? flags : named).filter((each) =>
    each.startsWith(last),
  );
}
