// Declares commands to Commander, and calls each one's handler with an `Invocation`.
import type { Command } from "commander";
import { type Environment, locateHome } from "../../supervisor/home.ts";
import type { Invocation } from "./invocation.ts";

/** Returns the command's exit code, if that is not 0. */
export type Handler<Flags, Args extends unknown[]> = (
  invocation: Invocation<Flags>,
  ...args: Args
) => Promise<number | undefined>;

export interface CommandOptions {
  /** A default command runs when its group is typed without a command. */
  isDefault?: boolean;
}

/** `qi` itself, or a command such as `qi sessions` that has others under it. */
export class CommandGroup {
  readonly command: Command;
  readonly environment: Environment;

  constructor(command: Command, environment: Environment) {
    this.command = command;
    this.environment = environment;
  }

  /** Adds a command that takes `--json`, as nearly all do. The caller adds its other flags. */
  add<Flags, Args extends unknown[]>(
    usage: string,
    description: string,
    handler: Handler<Flags, Args>,
    options?: CommandOptions,
  ): Command {
    return this.addWithoutJson(usage, description, handler, options).option("--json", "print JSON");
  }

  addWithoutJson<Flags, Args extends unknown[]>(
    usage: string,
    description: string,
    handler: Handler<Flags, Args>,
    options?: CommandOptions,
  ): Command {
    const { environment } = this;
    const command = this.command.command(usage, options).description(description);
    return command.action(async () => {
      const flags = command.optsWithGlobals() as Invocation<Flags>["flags"];
      const invocation = { environment, home: locateHome(environment), flags };
      process.exitCode = await handler(invocation, ...(command.processedArgs as Args));
    });
  }

  addGroup(name: string, description: string): CommandGroup {
    return this.toGroup(this.command.command(name).description(description));
  }

  /** Returns a group for adding commands under `command`, which may also have a handler of its own. */
  toGroup(command: Command): CommandGroup {
    return new CommandGroup(command, this.environment);
  }
}

/** Returns a handler that loads its module only when the command is typed, to keep start-up fast. */
export function loadLazily<Module, Flags, Args extends unknown[]>(
  load: () => Promise<Module>,
  pick: (module: Module) => Handler<Flags, Args>,
): Handler<Flags, Args> {
  return async (invocation, ...args) => pick(await load())(invocation, ...args);
}
