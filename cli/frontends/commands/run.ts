import { existsSync, statSync } from "node:fs";
import type { SessionDetail, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { Asks } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal, required } from "../../../proto/sys/errors.ts";
import { checkApart, newSessionId } from "../../../proto/sys/paths.ts";
import { readAttachments } from "../../client/attachments.ts";
import type { Connection } from "../../client/client.ts";
import { Mcp } from "../../client/mcp.ts";
import { readAtMost } from "../../client/read-limited.ts";
import { Run, type RunRequest } from "../../client/run.ts";
import { checkWorkspace, latestSession } from "../../client/sessions.ts";
import { Setup } from "../../client/setup.ts";
import { MAX_PROMPT_BYTES } from "../../settings/choices.ts";
import { warningsOf } from "../../settings/extensions/discover.ts";
import { expandPrompt, SLASH } from "../../settings/extensions/templates.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { type ConfigPaths, fileLayers } from "../../settings/settings.ts";
import { follow, leave } from "./follow.ts";
import { cancellable, type Invocation, warn, withQi } from "./invocation.ts";
import { attachPipedInput } from "./piped-input.ts";

const PROMPT_TOO_LONG = `The prompt is over ${MAX_PROMPT_BYTES} bytes. Put the material in a file, and name that in the prompt.`;

export function runCommand(invocation: Invocation, text: string): Promise<number> {
  return startRun(invocation, text, {});
}

/** "-" stands for stdin. */
export async function readPrompt({ flags }: Invocation, text: string): Promise<string> {
  if ([text, ...(flags.attach ?? [])].filter((name) => name === "-").length > 1)
    throw new Refusal("Only one of the prompt and the attachments can come from stdin.");
  const prompt =
    text === "-" ? new TextDecoder().decode(await readAtMost(process.stdin, MAX_PROMPT_BYTES, PROMPT_TOO_LONG)) : text;
  if (!prompt.trim()) throw new Refusal('The prompt is empty. Say what to do: qi run "fix the failing test"');
  return prompt;
}

export async function startRun(invocation: Invocation, text: string, asked: Asked): Promise<number> {
  const prompt = await readPrompt(invocation, text);
  return runPrompt(await attachPipedInput(invocation), prompt, asked);
}

/** Starts a Run that takes nothing from stdin unless a flag says so. */
export async function runPrompt(invocation: Invocation, prompt: string, asked: Asked): Promise<number> {
  const { flags } = invocation;
  const here = workspaceOf(invocation);
  if (!flags.session) checkApart(invocation.home, here);
  // A mistake in a file is reported before any service starts.
  const fresh = await Setup.read(invocation, here);
  return withQi(invocation, async (qi) => {
    const id = flags.continue ? await latestSession(qi, here) : flags.session;
    if (id === undefined) return drive(invocation, qi, fresh, { session: newSessionId(), prompt, ...asked });
    const { session, setup, detail } = await reopen(invocation, qi, id);
    setup.keepModel(detail.lastRun?.options);
    return drive(invocation, qi, setup, { session, prompt, ...asked });
  });
}

export function resumeCommand(invocation: Invocation, id: string): Promise<number> {
  const { answer: prompt, accept, verify } = invocation.flags;
  return carryOn(invocation, id, ({ summary }) => {
    if (summary?.status === "completed" && (prompt || accept))
      throw new Refusal(`The Run has completed, and waits for nothing. To say more: qi run --session ${id} TEXT`);
    if (summary?.status === "completed" && !verify?.length)
      warn("The Run has completed, so nothing runs. This is its record.");
    return { prompt, accept, resume: true };
  });
}

/** Starts a Run with the flags that the Session's last one had, or its goal's last one. */
export function carryOn(invocation: Invocation, id: string, ask: (detail: SessionDetail) => Asked): Promise<number> {
  return withQi(invocation, async (qi) => {
    const { session, setup, detail } = await reopen(invocation, qi, id);
    const asked = ask(detail);
    const options = (asked.goal && detail.goalOptions) || detail.lastRun?.options;
    if (!options) throw new Refusal("The Session has no Run to resume.");
    setup.inherit(options, asked.accept && !!detail.plan);
    return drive(invocation, qi, setup, { session, ...asked });
  });
}

export function compactCommand(invocation: Invocation, id: string, focus = ""): Promise<number> {
  return withQi(invocation, async (qi) => {
    const { session, setup, detail } = await reopen(invocation, qi, id);
    setup.inherit(detail.lastRun?.options);
    return drive(invocation, qi, setup, { session, compact: { focus } });
  });
}

type Asked = Pick<RunRequest, "prompt" | "resume" | "compact" | "accept" | "plan" | "goal"> & { workflow?: string };

async function reopen(
  invocation: Invocation,
  qi: Connection,
  id: string,
): Promise<{ session: string; setup: Setup; detail: SessionDetail }> {
  const detail = await qi.retrying(() => qi.kernel.getSession({ session: id }));
  const summary = required(detail.summary, "summary");
  checkWorkspace(invocation, summary);
  return { session: summary.id, setup: await Setup.read(invocation, summary.workspace), detail };
}

async function drive(
  invocation: Invocation,
  qi: Connection,
  setup: Setup,
  asked: Asked & { session: string },
): Promise<number> {
  const { attach = [], bestOf, pick, outputSchema } = invocation.flags;
  if (pick && !bestOf) throw new Refusal("--pick is for --best-of N. Add that, or leave it out.");
  const attachments = await readAttachments(attach);
  const [{ environment }, { workspace, found }, { session, prompt, workflow }] = [invocation, setup, asked];
  setup.asks = Asks.create();
  const settings = setup.settings();
  for (const warning of warningsOf(found, setup.files)) warn(warning);
  const expanded = prompt && (await expandPrompt(found, prompt, new Mcp(qi, workspace, settings, environment)));
  const [, named] = SLASH.exec(prompt ?? "") ?? [];
  if (named && !expanded && !existsSync(`/${named}`))
    warn(`There is no template or skill /${named}, so the model gets that as it is. To see them: qi extensions`);
  if (invocation.flags.codeact && !settings.allow.includes("execute"))
    warn("--codeact does nothing without --allow execute.");
  const request = {
    ...{ ...asked, workspace, settings, attachments, environment },
    prompt: expanded || prompt,
    outputSchema: outputSchema && (await import("../../settings/extensions/json.ts")).readSchema(outputSchema),
    bestOf: bestOf ? { count: bestOf, majority: pick === "majority" } : undefined,
    workflow:
      workflow === undefined
        ? undefined
        : (await import("../../settings/extensions/workflows.ts")).workflowNamed(found.workflows, workflow),
  };
  return cancellable(async (cancel) => {
    const updates = noticingEdits(setup.paths, new Run(qi, request).updates(cancel));
    return (invocation.flags.detach ? leave : follow)(invocation, session, updates);
  });
}

/** A Run's rules are fixed when it starts, so the person is told if their files change under it. */
async function* noticingEdits(paths: ConfigPaths, updates: AsyncIterable<Update>): AsyncGenerator<Update> {
  const files = [paths.policy, paths.repository, paths.config];
  const stamp = (): string => files.map((path) => changedAt(path)).join();
  let known = stamp();
  for await (const update of updates) {
    if (update.events.length > 0 && stamp() !== known) {
      known = stamp();
      const news = await fileLayers(paths).then(() => "The settings have changed.", messageOf);
      warn(`${news}\nThis Run keeps the policy that it started with.`);
    }
    yield update;
  }
}

function changedAt(path: string): number | undefined {
  try {
    return statSync(path).ctimeMs;
  } catch {
    return undefined;
  }
}
