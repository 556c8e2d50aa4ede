// Asks where to work, when `qi` is typed in a directory that cannot be a workspace, such as the user's home.

import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { createInterface, type Interface } from "node:readline";
import { expandHome, findPrivateOverlap } from "../../../proto/sys/paths.ts";
import type { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { listSessions } from "../../client/sessions.ts";
import { resolveWorkspace } from "../../settings/flags.ts";
import { oneLine, plain } from "../../view/text.ts";
import { sayIn, type Translate } from "../../view/words/index.ts";
import type { Invocation } from "../commands/invocation.ts";

const SCRATCH_DIRECTORY = "~/qi-scratch";
const MAX_RECENT_WORKSPACES = 5;
/** The recent workspaces are those of this many of the latest Sessions. */
const SESSIONS_SEARCHED = 200;

/** Is true if the user is at a terminal, named no workspace or Session, and is in a directory that Qi would refuse. */
export function shouldAskForWorkspace(invocation: Invocation<{ session?: string }>): boolean {
  const { flags, home } = invocation;
  if (flags.C || flags.session || !process.stdin.isTTY || !process.stdout.isTTY) return false;
  return findPrivateOverlap(home, resolveWorkspace(invocation)) !== undefined;
}

/** Returns the directory that the user chose, or undefined if they left with Ctrl+C or Ctrl+D. */
export async function askForWorkspace(invocation: Invocation, qi: Connection): Promise<string | undefined> {
  const here = resolveWorkspace(invocation);
  const setup = await SessionSetup.read(invocation, here);
  const { language } = setup.appearance;
  const say = sayIn(language);
  const offered = await listOfferedWorkspaces(invocation, qi);
  const options = offered.map((path, index) => `  ${index + 1}. ${oneLine(path)}`);
  printLines(say("notAWorkspace", here), ...options);

  const reader = createInterface({ input: process.stdin, output: process.stdout });
  const ask = createAsker(reader);
  try {
    while (true) {
      const answer = await ask(say("whichWorkspace"));
      if (answer === undefined) return undefined;
      const listed = /^\d*$/.test(answer) ? offered[Number(answer || 1) - 1] : undefined;
      const directory = listed ?? setup.resolvePath(answer);
      try {
        if (await prepareWorkspace(invocation, directory, listed ? undefined : ask, say)) return directory;
      } catch (error) {
        printLines(describeError(error, language));
      }
    }
  } finally {
    reader.close();
  }
}

/** Returns the trimmed answer, or undefined once the input has closed. */
type Ask = (question: string) => Promise<string | undefined>;

function createAsker(reader: Interface): Ask {
  const lines = reader[Symbol.asyncIterator]();
  let isClosed = false;
  reader.on("close", () => {
    isClosed = true;
  });
  return async (question) => {
    if (isClosed) return undefined;
    reader.setPrompt(`${plain(question)} `);
    reader.prompt();
    const { value } = await lines.next();
    if (value === undefined) printLines("");
    return value?.trim();
  };
}

/**
 * Returns whether the directory is ready to be a workspace. It creates a missing one, and with `ask` does so only once
 * the user agrees, since a typed path may be a slip.
 */
async function prepareWorkspace(
  invocation: Invocation,
  directory: string,
  ask: Ask | undefined,
  say: Translate,
): Promise<boolean> {
  const exists = existsSync(directory);
  if (findPrivateOverlap(invocation.home, exists ? realpathSync(directory) : directory)) {
    printLines(say("notAWorkspace", directory));
    return false;
  }
  if (!exists && ask && !/^y(es)?$/i.test((await ask(say("createWorkspace", directory))) ?? "")) return false;
  if (!exists) mkdirSync(directory, { recursive: true });
  // This refuses a file.
  resolveWorkspace({ ...invocation, flags: { C: directory } });
  return true;
}

/** Lists the latest workspaces that still exist, and then a directory for work that belongs to no project. */
async function listOfferedWorkspaces({ home, environment }: Invocation, qi: Connection): Promise<string[]> {
  // `own` leaves out the Sessions of children and watchers.
  const used = await listSessions(qi, { limit: SESSIONS_SEARCHED, own: true }, ({ workspace }) => workspace);
  const recent = [...new Set(used)].filter((path) => existsSync(path)).slice(0, MAX_RECENT_WORKSPACES);
  const offered = new Set([...recent, expandHome(SCRATCH_DIRECTORY, environment)]);
  return [...offered].filter((path) => !findPrivateOverlap(home, path));
}

function printLines(...lines: string[]): void {
  process.stdout.write(`${lines.map(plain).join("\n")}\n`);
}
