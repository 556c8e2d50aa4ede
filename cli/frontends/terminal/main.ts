// Starts the terminal client, and shuts it down when the user quits.

import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../proto/sys/errors.ts";
import { refusePrivateOverlap } from "../../../proto/sys/paths.ts";
import { readAttachments } from "../../client/attachments.ts";
import type { Connection } from "../../client/client.ts";
import { logIfBug } from "../../client/errors.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { checkWorkspace, findLatestSession, findSession } from "../../client/sessions.ts";
import { stopTasks } from "../../client/tasks.ts";
import { resolveWorkspace } from "../../settings/flags.ts";
import { notice } from "../../view/entries.ts";
import { STOP_SIGNALS } from "../commands/hang-up.ts";
import { EXIT, exitCodeOfRun, type Invocation, warnOfUntrusted, withConnection } from "../commands/invocation.ts";
import type { RunCommandFlags } from "../commands/run.ts";
import { askForWorkspace, shouldAskForWorkspace } from "./choose-workspace.ts";
import { TerminalClient } from "./client.ts";
import { mentionInbox } from "./commands/inbox.ts";
import { loginCommand } from "./commands/models.ts";
import { LineUi } from "./line-ui.ts";
import { askForTrust } from "./trust.ts";
import { TtyUi } from "./tty-ui.ts";
import type { Message, Ui } from "./ui.ts";

/**
 * On exit, how long to wait for the Run to be cancelled, and again for tasks to stop. The services finish both anyway.
 */
const CANCEL_WAIT_MS = 3000;
const INBOX_WAIT_MS = 2000;

export function openTerminalClient(invocation: Invocation<RunCommandFlags>, prompt = ""): Promise<number> {
  return withConnection(invocation, async (qi) => {
    if (!shouldAskForWorkspace(invocation)) return runClient(invocation, qi, prompt);
    const chosen = await askForWorkspace(invocation, qi);
    if (!chosen) return EXIT.cancelled;
    return runClient({ ...invocation, flags: { ...invocation.flags, C: chosen } }, qi, prompt);
  });
}

/** Shows only the forms of /login. The exit code is 0 if a model can be called afterwards. */
export function openLoginForms(invocation: Invocation): Promise<number> {
  return withConnection(invocation, async (qi) => {
    const setup = await SessionSetup.read(invocation, resolveWorkspace(invocation));
    const ui = await createUi(invocation, qi, setup);
    const { client } = ui;
    quitOnSignals(client);
    try {
      if (!(ui instanceof TtyUi)) throw new Refusal("--login needs a terminal. Without one, use: qi login PROVIDER");
      await client.refreshStatus();
      ui.start();
      await Promise.race([client.runAndShowErrors(() => loginCommand(client)), client.exited]);
    } finally {
      ui.close();
    }
    return client.model ? EXIT.completed : EXIT.cancelled;
  });
}

async function runClient(invocation: Invocation<RunCommandFlags>, qi: Connection, prompt: string): Promise<number> {
  const { session, workspace } = await findSessionAndWorkspace(invocation, qi);
  const setup = await SessionSetup.read(invocation, workspace);
  const images = await readAttachments(invocation.flags.attach ?? []);
  const ui = await createUi(invocation, qi, setup);
  const { client } = ui;
  const wasSignalled = quitOnSignals(client);
  try {
    await client.openSession(session, (problem) => {
      // A script cannot log in interactively, so a missing model is a fatal error.
      if (!ui.interactive) throw new Refusal(problem);
    });
    if (ui instanceof TtyUi) ui.start();
    void handleInitialInput(ui, { text: prompt, images });
    await client.exited;
    await shutDown(client);
  } finally {
    ui.close();
  }
  if (wasSignalled()) return EXIT.cancelled;
  const { ending } = client.session.timeline.summary;
  if (ui.interactive || !ending || !client.session.hasStartedRun) return EXIT.completed;
  return exitCodeOfRun(ending);
}

async function createUi(invocation: Invocation, qi: Connection, setup: SessionSetup): Promise<TtyUi | LineUi> {
  const { createRenderer } = await import("./draw/index.ts");
  const renderer = await createRenderer();
  const createClient = (ui: Ui): TerminalClient => new TerminalClient(invocation, qi, setup, ui);
  const { stdin, stdout } = process;
  const isTerminal = stdin.isTTY && stdout.isTTY && invocation.environment.TERM !== "dumb";
  return isTerminal
    ? new TtyUi(stdin, stdout, renderer, createClient)
    : new LineUi(stdin, stdout, renderer, createClient);
}

/** Quits the client on a stop signal. The returned function tells whether such a signal arrived. */
function quitOnSignals(client: TerminalClient): () => boolean {
  let wasSignalled = false;
  for (const signal of [...STOP_SIGNALS, "SIGQUIT"]) {
    process.on(signal, () => {
      // While an editor has the terminal, Ctrl+C is meant for the editor.
      const isEditing = client.ui.interactive && !process.stdin.isRaw;
      if (isEditing && (signal === "SIGINT" || signal === "SIGQUIT")) return;
      wasSignalled = true;
      if (signal === "SIGHUP") client.quitOnHangUp();
      else client.quit();
    });
  }
  return () => wasSignalled;
}

/** Sends the command line's prompt. Without a terminal, it then reads the input's lines. */
async function handleInitialInput(ui: TtyUi | LineUi, firstMessage: Message): Promise<void> {
  const { client } = ui;
  await client.runAndShowErrors(async () => {
    if (ui.interactive) await askStartupQuestions(client);
    else warnOfUntrusted(client.setup.files);
    await client.extensionCommands.refresh();
    await client.session.idle;
    if (firstMessage.text.trim() && client.model) await client.submit(firstMessage);
    else ui.returnToDraft(firstMessage);
  });
  if (ui instanceof LineUi) await ui.processInput();
}

/** Cancels this terminal's Run, stops its tasks, and prints how to reopen the Session. */
async function shutDown({ qi, ui, session, sessionsWithTasks }: TerminalClient): Promise<void> {
  const waitBriefly = (work: Promise<unknown>): Promise<unknown> =>
    Promise.race([work, sleep(CANCEL_WAIT_MS, undefined, { ref: false })]);
  await waitBriefly(session.close());
  await waitBriefly(Promise.allSettled([...sessionsWithTasks].map((id) => stopTasks(qi, id))));
  if (session.isStored) ui.print(notice(["farewell", session.id]));
  if (session.worktree) ui.print(notice(["worktreeOpen", session.id], "caution"));
}

/** Returns the stored Session that the flags name, if any, and the workspace. */
async function findSessionAndWorkspace(
  invocation: Invocation<RunCommandFlags>,
  qi: Connection,
): Promise<{ session?: string; workspace: string }> {
  const { flags, home } = invocation;
  if (flags.session) {
    const found = await findSession(qi, flags.session);
    checkWorkspace(invocation, found);
    return { session: found.id, workspace: found.workspace };
  }
  const workspace = resolveWorkspace(invocation);
  refusePrivateOverlap(home, workspace);
  return { session: flags.continue ? await findLatestSession(qi, workspace) : undefined, workspace };
}

/** Asks about trust before login, because the repository's settings may specify the model. */
async function askStartupQuestions(client: TerminalClient): Promise<void> {
  await client.checkSandbox();
  // While the kernel rebuilds its index of Sessions, the inbox can take a minute, and it is then mentioned later.
  await Promise.race([mentionInbox(client).catch(logIfBug), sleep(INBOX_WAIT_MS, undefined, { ref: false })]);
  await askForTrust(client);
  const problem = await client.refreshStatus();
  if (!problem) return;
  if (!problem.isFirstUse) client.ui.print(notice(problem.text, "caution"));
  await loginCommand(client);
}
