// The package's main export. cli/sdk/api.d.ts has its types, and says what each part means.

import { newSessionId, refusePrivateOverlap } from "../../proto/sys/paths.ts";
import { Connection } from "../client/client.ts";
import { SessionSetup } from "../client/session-setup.ts";
import { checkWorkspace, findSession } from "../client/sessions.ts";
import { type LaunchContext, resolveWorkspace } from "../settings/flags.ts";
import { locateHome } from "../supervisor/home.ts";
import type * as Api from "./api.d.ts";
import { toQiError } from "./error.ts";
import { namedSessionId } from "./named-prompts.ts";
import { checkOptions } from "./options.ts";
import { ScriptRun } from "./run.ts";
import { ScriptSession } from "./session.ts";

export { QiError } from "./error.ts";

export function run<Output>(prompt: string, options: Api.RunOptions<Output> & Api.Place = {}): Api.Run<Output> {
  try {
    checkOptions("standaloneRun", options);
    const { workspace, env, ...rest } = options;
    return createSession({ workspace, env, name: options.name }, "run").run(prompt, rest);
  } catch (error) {
    // `run` never throws synchronously. It returns a Run that rejects with the error.
    const fail = (): Promise<never> => Promise.reject(error);
    return new ScriptRun<Output>({ session: "", connect: fail, source: fail, signals: [] }).handle;
  }
}

export async function session(options: Api.SessionOptions = {}): Promise<Api.Session> {
  try {
    checkOptions("session", options);
    if (options.id === undefined) return createSession(options, "session");
    const launch = launchContextOf(options);
    const qi = await Connection.connect(launch.home, launch.environment);
    const found = await findSession(qi, options.id).finally(() => qi.close());
    checkWorkspace(launch, found);
    return new ScriptSession(found.id, new SessionSetup(launch, found.workspace), options, found.options);
  } catch (error) {
    throw toQiError(error);
  }
}

function createSession(options: Api.SessionOptions, kind: "run" | "session"): ScriptSession {
  const launch = launchContextOf(options);
  const workspace = resolveWorkspace(launch);
  refusePrivateOverlap(launch.home, workspace);
  const id = options.name === undefined ? newSessionId() : namedSessionId(workspace, kind, options.name);
  return new ScriptSession(id, new SessionSetup(launch, workspace), options);
}

function launchContextOf({ workspace, env = process.env }: Api.Place): LaunchContext {
  return { home: locateHome(env), environment: { ...env }, flags: { C: workspace } };
}
