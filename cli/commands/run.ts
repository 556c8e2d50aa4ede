import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { checkApart, newSessionId } from "../../proto/runtime/paths.ts";
import { fileLayers, type Layer, modelLayer, resolveSettings, runLayer } from "../config/settings.ts";
import type { Qi } from "../sdk/client.ts";
import { type RunRequest, run } from "../sdk/run.ts";
import { listSessions } from "../sdk/sessions.ts";
import { EXIT, flagLayer, type Invocation, pathsOf, withQi, workspaceOf } from "./invocation.ts";
import { leave, watch } from "./watch.ts";

const MAX_PROMPT_BYTES = 8 * 1024 * 1024;
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export async function runCommand(invocation: Invocation, text: string): Promise<number> {
  const { flags } = invocation;
  const prompt = text === "-" ? await readStdin() : text;
  if (!prompt.trim()) throw new Refusal('The prompt is empty. Say what to do: qi run "fix the failing test"');
  const here = workspaceOf(invocation);
  if (!flags.session) checkApart(invocation.home, here);
  // A mistake in a file is reported before any service starts.
  const files = await fileLayers(pathsOf(invocation, here));
  return withQi(invocation, async (qi) => {
    const id = flags.continue ? await latestSession(qi, here) : flags.session;
    if (id === undefined) {
      return drive(invocation, qi, { session: newSessionId(), workspace: here, prompt }, [
        flagLayer(invocation),
        ...files,
      ]);
    }
    const { place, options, layers } = await reopen(invocation, qi, id);
    return drive(invocation, qi, { ...place, prompt }, [flagLayer(invocation), ...layers, modelLayer(options)]);
  });
}

export function resumeCommand(invocation: Invocation, id: string): Promise<number> {
  return withQi(invocation, async (qi) => {
    const { place, options, layers } = await reopen(invocation, qi, id);
    return drive(invocation, qi, place, [flagLayer(invocation), runLayer(options), ...layers]);
  });
}

type Place = Pick<RunRequest, "session" | "workspace" | "prompt">;

/** A Session keeps its workspace, wherever the command is typed. */
async function reopen(
  invocation: Invocation,
  qi: Qi,
  id: string,
): Promise<{ place: Place; options: RunOptions; layers: Layer[] }> {
  const { summary, lastRun } = await qi.ask(() => qi.kernel.getSession({ session: id }));
  const { id: session, workspace } = required(summary, "summary");
  if (invocation.flags.C && workspaceOf(invocation) !== workspace) {
    throw new Refusal(`Session ${session} works in ${workspace}. Leave out -C, or start a new Session.`);
  }
  const layers = await fileLayers(pathsOf(invocation, workspace));
  return { place: { session, workspace }, options: required(lastRun?.options, "the last Run"), layers };
}

async function latestSession(qi: Qi, workspace: string): Promise<string> {
  const [latest] = await listSessions(qi, { workspace, limit: 1 }, ({ id }) => id);
  if (!latest) throw new Refusal(`There is no Session in ${workspace} to continue. Leave out --continue.`);
  return latest;
}

/** The first signal cancels the Run and waits to report how it ended. A second does not wait. */
async function drive(invocation: Invocation, qi: Qi, place: Place, layers: Layer[]): Promise<number> {
  const cancel = new AbortController();
  const onSignal = (): void => (cancel.signal.aborted ? process.exit(EXIT.cancelled) : cancel.abort());
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
  try {
    const request = {
      ...place,
      settings: resolveSettings(layers),
      accept: invocation.flags.accept,
      environment: invocation.environment,
    };
    return await (invocation.flags.detach ? leave : watch)(invocation, place.session, run(qi, request, cancel.signal));
  } catch (error) {
    if (cancel.signal.aborted) return EXIT.cancelled;
    throw error;
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  }
}

async function readStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_PROMPT_BYTES) {
      throw new Refusal(
        `The prompt is over ${MAX_PROMPT_BYTES} bytes. Put the material in a file, and name that in the prompt.`,
      );
    }
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
