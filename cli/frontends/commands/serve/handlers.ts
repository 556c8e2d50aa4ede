// The handlers of `qi serve` and `qi web`. Each runs an HTTP server until it gets a stop signal.

import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { Asks } from "../../../../proto/gen/qi/v1/types.ts";
import { writeDurably } from "../../../../proto/sys/disk.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { refusePrivateOverlap, statePath } from "../../../../proto/sys/paths.ts";
import { waitForAbort } from "../../../client/abort-signals.ts";
import { chooseModel } from "../../../client/provider.ts";
import { SessionSetup } from "../../../client/session-setup.ts";
import { CAPABILITIES } from "../../../settings/choices.ts";
import { resolveWorkspace } from "../../../settings/flags.ts";
import { json, plain } from "../../../view/text.ts";
import { listWarnings } from "../../../view/warnings.ts";
import { type App, createGuardedApp, isLoopback, listen } from "../../server/http.ts";
import { addOpenCodeRoutes } from "../../server/opencode/routes.ts";
import { addSessionRoutes } from "../../server/sessions.ts";
import { addPageRoutes, addWorkbenchRoutes } from "../../web/routes.ts";
import { EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "../invocation.ts";
import { readWorkspaceLayers } from "../local-settings.ts";

/** A token is at least 16 printable ASCII characters, without spaces. */
const TOKEN_PATTERN = /^[!-~]{16,}$/;

interface ServeFlags {
  port?: number;
  host?: string;
  ask?: string[];
}

export async function serveCommand(invocation: Invocation<ServeFlags>): Promise<number> {
  const { home, flags, environment } = invocation;
  const workspace = resolveWorkspace(invocation);
  const token = environment.QI_SERVER_TOKEN ?? newToken();
  if (!TOKEN_PATTERN.test(token)) throw new Refusal("QI_SERVER_TOKEN must have 16 or more letters, digits or signs.");
  refusePrivateOverlap(home, workspace);
  const setup = await SessionSetup.read(invocation, workspace);
  for (const warning of listWarnings(setup.extensions, setup.files)) warn(warning);
  const settings = setup.resolve();
  const capabilities = CAPABILITIES.filter((name) => flags.ask?.includes(name));
  const askable = Asks.create({ capabilities, questions: capabilities.length > 0, hosts: settings.policy?.hosts });
  return withConnection(invocation, async (qi) => {
    const modelChoice = await chooseModel(qi, settings, environment);
    const app = createGuardedApp(flags.host ?? "", token);
    const runs = addOpenCodeRoutes(app, qi, setup, modelChoice, askable);
    addSessionRoutes(app, qi, workspace);
    const granted = (!settings.safe && settings.allow.join(",")) || "reading";
    const approvable = capabilities.join(",") || "nothing; add that with --ask";
    const formatBanner = (url: string): string =>
      flags.json
        ? json({ url, token })
        : plain(
            `Serving ${workspace} at ${url}\nToken: ${token}\nGranted: ${granted}. A client may approve: ${approvable}`,
          );
    return serve(invocation, app, formatBanner, () => Promise.all(runs.busySessionIds.map((id) => runs.cancel(id))));
  });
}

export async function webCommand(invocation: Invocation<ServeFlags>): Promise<number> {
  const { home, flags } = invocation;
  const layers = await readWorkspaceLayers(invocation);
  return withConnection(invocation, (qi) => {
    // The token is stored, so that a bookmark still works after a restart.
    const path = statePath(home, "web-token.v1");
    if (!existsSync(path)) writeDurably(path, Buffer.from(newToken()));
    const token = readFileSync(path, "utf8").trim();
    if (!TOKEN_PATTERN.test(token)) throw new Refusal(`${path} holds no token. Delete it.`);
    const app = createGuardedApp(flags.host ?? "", token, addPageRoutes);
    addSessionRoutes(app, qi, "");
    addWorkbenchRoutes(app, qi, home, layers.find(({ values }) => values.language)?.values.language);
    return serve(invocation, app, (address) => {
      const url = `${address}/#token=${token}`;
      return flags.json ? json({ url, token }) : `The workbench is at ${url}\nTo stop it: Ctrl+C`;
    });
  });
}

function serve(
  { flags: { host = "", port = 0 } }: Invocation<ServeFlags>,
  app: App,
  formatBanner: (url: string) => string,
  beforeClose?: () => Promise<unknown>,
): Promise<number> {
  return withStopSignals(async (stop) => {
    const server = await listen(app, host, port);
    if (!isLoopback(host)) warn(`Other machines can reach ${host}, and the token and all else travel unencrypted.`);
    print(formatBanner(server.url));
    await waitForAbort(stop);
    await beforeClose?.();
    server.close();
    return EXIT.completed;
  });
}

function newToken(): string {
  return randomBytes(24).toString("hex");
}
