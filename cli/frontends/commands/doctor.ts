import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ExecutorDefinition } from "../../../proto/gen/qi/v1/executor.ts";
import { BUILD, VERSION } from "../../../proto/sys/build.ts";
import { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import { chooseRunModels } from "../../client/keys.ts";
import { bareEnvironment, probeSandbox, scopeOutsideRun } from "../../client/probe.ts";
import { describeKeySource, Providers } from "../../client/provider.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { flagLayer, pathsOf, workspaceOf } from "../../settings/flags.ts";
import { resolveSettings, type Settings } from "../../settings/settings.ts";
import { describeSandboxView } from "../../view/sandbox.ts";
import { json, plain } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { EXIT, type Invocation, print } from "./invocation.ts";
import { addSettingFlags } from "./setting-flags.ts";

interface Finding {
  name: string;
  ok: boolean;
  detail: string;
}

export function declareDoctorCommand(qi: CommandGroup): void {
  const doctor = qi.add("doctor", "check that this machine can run Qi", doctorCommand);
  addSettingFlags(doctor, "provider", "model", "baseUrl", "config", "sandbox", "image");
}

/** Tries each thing for real, except the provider, which is never called. */
async function doctorCommand(invocation: Invocation): Promise<number> {
  const { home, environment, flags } = invocation;
  const workspace = workspaceOf(invocation);
  const findings: Finding[] = [];
  const examine = async (name: string, attempt: () => string | Promise<string>): Promise<void> => {
    try {
      findings.push({ name, ok: true, detail: await attempt() });
    } catch (error) {
      findings.push({ name, ok: false, detail: describeError(error) });
    }
  };
  let settings: Settings = resolveSettings([flagLayer(invocation)], workspace, environment);
  let connection: Connection | undefined;

  await examine("qi", () => `${VERSION} (build ${BUILD}) on Node ${process.versions.node}, ${process.platform}`);
  await examine("git", gitVersion);
  await examine("config", async () => {
    const layers = await readFileLayers(pathsOf(invocation, workspace));
    settings = resolveSettings([flagLayer(invocation), ...layers], workspace, environment);
    return (
      layers.map(({ source, untrusted }) => source + (untrusted?.length ? " (not trusted)" : "")).join(", ") ||
      "no file; the defaults apply"
    );
  });
  await examine("services", async () => {
    connection = await Connection.connect(home, environment);
    return `all five are running, for ${home}`;
  });
  const qi = connection as Connection | undefined;
  if (qi) {
    const executor = qi.service("executor", ExecutorDefinition);
    const place = { workspace, environment: bareEnvironment(qi, environment) };
    await examine("workspace", async () => {
      const { checks } = await executor.describe({ ...place, policy: settings.policy, discoverChecks: true });
      return `${workspace}; checks found: ${checks.map(({ command }) => command).join(", ") || "none"}`;
    });
    await examine("sandbox", async () => {
      await probeSandbox(qi, settings, environment);
      return settings.sandbox === "host"
        ? "host: none, so commands have all your rights"
        : `${settings.sandbox}: a command ran in it`;
    });
    if (settings.sandbox === "local" && findings.every(({ name, ok }) => ok || name === "git"))
      await examine("view", async () => {
        const scope = await scopeOutsideRun(qi, workspace, settings, environment);
        return describeSandboxView(await executor.describeView(scope), scope, environment.HOME);
      });
    await examine("model", async () => {
      const providers = await Providers.open(qi, settings, environment);
      const { main } = await chooseRunModels(providers, settings);
      const { provider, model } = main;
      return `${provider.id}/${model} at ${provider.baseUrl}, ${describeKeySource(main, environment)} (not called)`;
    });
    qi.close();
  }
  const line = ({ name, ok, detail }: Finding): string =>
    `${ok ? "✓" : "✗"} ${name.padEnd(10)}${plain(detail).replaceAll("\n", `\n${" ".repeat(12)}`)}`;
  print(flags.json ? json(findings) : findings.map(line).join("\n"));
  return findings.every(({ ok }) => ok) ? EXIT.completed : EXIT.failed;
}

async function gitVersion(): Promise<string> {
  const { stdout } = await promisify(execFile)("git", ["--version"]).catch(() => {
    throw new Error("git is not on PATH. Install it: without it Qi cannot tell source files from ignored ones.");
  });
  const isTooOld = stdout.localeCompare("git version 2.32", "en", { numeric: true }) < 0;
  if (isTooOld) throw new Error(`${stdout.trim()} is too old. Install 2.32 or later.`);
  return stdout.trim();
}
