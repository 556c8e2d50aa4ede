import { onTestFinished } from "vitest";
import type { Home, Workspace } from "./home.ts";
import type { Turn } from "./model.ts";
import { scripted } from "./qi.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";

type Options = Partial<TerminalOptions>;

export function openTerminal(home: Home, workspace: Workspace, args: string[], options: Options = {}) {
  const terminal = new Terminal(home, args, { cwd: workspace.path, ...options });
  onTestFinished(() => terminal.pty.kill("SIGKILL"));
  return terminal;
}

/** Opens the terminal client on a scripted model, and waits until it is ready for typing. */
export async function chat(home: Home, workspace: Workspace, turns: Turn[], args: string[] = [], options?: Options) {
  const model = await scripted(turns);
  const terminal = openTerminal(home, workspace, [...args, ...model.flags], options);
  await terminal.see(/❯|◆/);
  const told = () => model.requests.at(-1)?.body.messages.at(-1)?.content;
  return { terminal, model, told };
}
