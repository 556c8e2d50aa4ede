// `qi [PROMPT]`: the terminal client.
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../proto/sys/errors.ts";
import { checkApart } from "../../../proto/sys/paths.ts";
import { readAttachments } from "../../client/attachments.ts";
import type { Connection } from "../../client/client.ts";
import { checkWorkspace, findSession, latestSession } from "../../client/sessions.ts";
import { Setup } from "../../client/setup.ts";
import { stopTasks } from "../../client/tasks.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { notice } from "../../view/timeline.ts";
import { Client } from "../terminal/client.ts";
import { login } from "../terminal/commands/models.ts";
import { showNews } from "../terminal/commands/watch.ts";
import { askForTrust } from "../terminal/follow-up.ts";
import { Lines } from "../terminal/lines.ts";
import type { Surface } from "../terminal/surface.ts";
import { Tty } from "../terminal/tty.ts";
import { EXIT, type Invocation, warnOfUntrusted, withQi } from "./invocation.ts";
import { runCommand } from "./run.ts";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;
/** How long leaving waits to see a cancelled Run end, and then its tasks. The services end them either way. */
const CANCEL_WAIT_MS = 3000;

export function chatCommand(invocation: Invocation, prompt?: string): Promise<number> {
  const { flags, environment } = invocation;
  // Otherwise each line of `git diff | qi "review"` would be a Run of its own.
  if (prompt && !process.stdin.isTTY) return runCommand(invocation, prompt);
  if (flags.attach?.includes("-"))
    throw new Refusal("The terminal client reads stdin itself. Use qi run for --attach -.");
  return withQi(invocation, async (qi) => {
    const { session, workspace } = await placeOf(invocation, qi);
    const setup = await Setup.read(invocation, workspace);
    const images = await readAttachments(flags.attach ?? []);
    const drawing = await (await import("../terminal/draw/index.ts")).createDrawing();
    const connect = (surface: Surface): Client => new Client(invocation, qi, setup, surface);
    const [input, output] = [process.stdin, process.stdout];
    const terminal = input.isTTY && output.isTTY && environment.TERM !== "dumb";
    const surface = new (terminal ? Tty : Lines)(input, output, drawing, connect);
    const { client } = surface;
    let code: number = EXIT.completed;
    for (const signal of STOP_SIGNALS)
      process.on(signal, () => {
        // While an editor has the terminal, Ctrl+C is meant for that.
        if (terminal && !input.isRaw && (signal === "SIGINT" || signal === "SIGQUIT")) return;
        code = EXIT.cancelled;
        client.leave();
      });
    try {
      await client.show(session, (problem) => {
        if (!terminal) throw new Refusal(problem);
      });
      if (surface instanceof Tty) surface.start();
      void client
        .guard(async () => {
          if (terminal) await prepare(client);
          else warnOfUntrusted(setup.files);
          await client.additions.notice();
          await client.thread.idle;
          if (prompt?.trim() && client.model) await client.submit({ text: prompt, images });
          else surface.offer({ text: prompt ?? "", images });
        })
        .then(() => (surface instanceof Lines ? surface.serve() : undefined));
      await client.left;
      await Promise.race([client.thread.close(), sleep(CANCEL_WAIT_MS, undefined, { ref: false })]);
      const stopping = Promise.allSettled([...client.withTasks].map((id) => stopTasks(qi, id)));
      await Promise.race([stopping, sleep(CANCEL_WAIT_MS, undefined, { ref: false })]);
      if (client.thread.stored) surface.print(notice(["farewell", client.thread.id]));
      if (client.thread.worktree) surface.print(notice(["worktreeOpen", client.thread.id], "caution"));
      const last = terminal ? undefined : client.thread.timeline.closing.ended?.status;
      if (last && last !== "running" && client.thread.ran) code ||= EXIT[last];
    } finally {
      surface.close();
    }
    return code;
  });
}

async function placeOf(invocation: Invocation, qi: Connection): Promise<{ session?: string; workspace: string }> {
  const { flags, home } = invocation;
  if (flags.session) {
    const found = await findSession(qi, flags.session);
    checkWorkspace(invocation, found);
    return { session: found.id, workspace: found.workspace };
  }
  const workspace = workspaceOf(invocation);
  checkApart(home, workspace);
  return { session: flags.continue ? await latestSession(qi, workspace) : undefined, workspace };
}

/** A repository's settings may name the model, so trust comes first. */
async function prepare(client: Client): Promise<void> {
  await showNews(client);
  await askForTrust(client);
  const problem = await client.review();
  if (!problem) return;
  if (!problem.startsWith("No model")) client.surface.print(notice(problem, "caution"));
  await login(client);
}
