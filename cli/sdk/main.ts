// The package's main export. cli/sdk/api.d.ts has its types, and says what each part means.
import { checkApart, newSessionId } from "../../proto/sys/paths.ts";
import { Connection } from "../client/client.ts";
import { checkWorkspace, findSession } from "../client/sessions.ts";
import { Setup } from "../client/setup.ts";
import { type Origin, workspaceOf } from "../settings/flags.ts";
import { locateHome } from "../supervisor/home.ts";
import type * as Api from "./api.d.ts";
import { publicError } from "./error.ts";
import { namedSession } from "./names.ts";
import { checkOptions } from "./options.ts";
import { startRun } from "./run.ts";
import { ScriptSession } from "./session.ts";

export { QiError } from "./error.ts";

export function run<Output>(prompt: string, options: Api.RunOptions<Output> & Api.Place = {}): Api.Run<Output> {
  try {
    checkOptions("alone", options);
    const { workspace, env, ...rest } = options;
    return fresh({ workspace, env, name: options.name }, "run").run(prompt, rest);
  } catch (error) {
    const fail = (): Promise<never> => Promise.reject(error);
    return startRun<Output>("", fail, fail, [], undefined).run;
  }
}

export async function session(options: Api.SessionOptions = {}): Promise<Api.Session> {
  try {
    checkOptions("session", options);
    if (options.id === undefined) return fresh(options, "session");
    const origin = originOf(options);
    const qi = await Connection.connect(origin.home, origin.environment);
    const found = await findSession(qi, options.id).finally(() => qi.close());
    checkWorkspace(origin, found);
    return new ScriptSession(found.id, new Setup(origin, found.workspace), options, found.options);
  } catch (error) {
    throw publicError(error);
  }
}

function fresh(options: Api.SessionOptions, kind: "run" | "session"): ScriptSession {
  const origin = originOf(options);
  const workspace = workspaceOf(origin);
  checkApart(origin.home, workspace);
  const id = options.name === undefined ? newSessionId() : namedSession(workspace, kind, options.name);
  return new ScriptSession(id, new Setup(origin, workspace), options);
}

function originOf({ workspace, env = process.env }: Api.Place): Origin {
  return { home: locateHome(env), environment: { ...env }, flags: { C: workspace } };
}
