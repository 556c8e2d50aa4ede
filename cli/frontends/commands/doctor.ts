import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { showsView } from "../../../proto/domain/sandboxes.ts";
import { ExecutorDefinition, type ProbeReportProbe } from "../../../proto/gen/qi/v1/executor.ts";
import { BUILD, VERSION } from "../../../proto/sys/build.ts";
import { findPrivateOverlap } from "../../../proto/sys/paths.ts";
import { platform } from "../../../proto/sys/platform.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { Connection } from "../../client/client.ts";
import { describeError, logIfBug } from "../../client/errors.ts";
import { buildMinimalEnvironment, buildScopeOutsideRun, probeSandbox } from "../../client/executor-queries.ts";
import { describeFault, readHealth } from "../../client/health.ts";
import { chooseRunModels } from "../../client/keys.ts";
import { describeKeySource, Providers } from "../../client/provider.ts";
import { tryProvider } from "../../client/provider-trial.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { buildFlagLayer, pathsOf, resolveWorkspace } from "../../settings/flags.ts";
import { resolveSettings, type Settings } from "../../settings/settings.ts";
import type { Environment } from "../../supervisor/home.ts";
import { describeSandboxView } from "../../view/sandbox.ts";
import { json, plain } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { EXIT, type Invocation, print, warn } from "./invocation.ts";
import { addSettingFlags } from "./setting-flags.ts";

interface Finding {
  name: string;
  ok: boolean;
  detail: string;
}

export function declareDoctorCommand(qi: CommandGroup): void {
  const doctor = qi.add("doctor", "check that this machine can run Qi", doctorCommand);
  doctor.option("--provider [name]", "also try the model, with four small requests", (name) => name.toLowerCase());
  doctor.option("--probe", "also try what the sandbox must allow and forbid, as is always done on macOS");
  addSettingFlags(doctor, "model", "effort", "baseUrl", "config", "sandbox", "image");
}

/** A new terminal opens in the user's home, which cannot be a workspace. An empty directory then stands in for one. */
async function doctorCommand(invocation: Invocation<{ probe?: boolean }>): Promise<number> {
  const { flags, home } = invocation;
  if (flags.C || !findPrivateOverlap(home, resolveWorkspace(invocation))) return examine(invocation);
  const empty = mkdtempSync(join(tmpdir(), "qi-doctor-"));
  warn("This directory is not a project, so Qi tries an empty one. To try a project, run qi doctor in it.");
  return examine({ ...invocation, flags: { ...flags, C: empty } }).finally(() => removeTree(empty));
}

/** Checks each requirement by really using it. The model is called only with `--provider`, since that costs money. */
async function examine(given: Invocation<{ probe?: boolean }>): Promise<number> {
  const { provider } = given.flags;
  // With no name after it, the flag's value is true.
  const invocation = {
    ...given,
    flags: { ...given.flags, provider: typeof provider === "string" ? provider : undefined },
  };
  const { home, environment, flags } = invocation;
  const workspace = resolveWorkspace(invocation);
  const findings: Finding[] = [];
  let settings: Settings = resolveSettings([buildFlagLayer(invocation)], workspace, environment);
  let connection: Connection | undefined;

  const version = `${VERSION} (build ${BUILD}) on Node ${process.versions.node}, ${platform.name}`;
  findings.push({ name: "qi", ok: true, detail: version });
  await runDiagnostic(findings, "git", checkGitVersion);
  await runDiagnostic(findings, "config", async () => {
    const layers = await readFileLayers(pathsOf(invocation, workspace));
    settings = resolveSettings([buildFlagLayer(invocation), ...layers], workspace, environment);
    const sources = layers.map(({ source, untrusted }) => (untrusted?.length ? `${source} (not trusted)` : source));
    return sources.join(", ") || "no file; the defaults apply";
  });
  await runDiagnostic(findings, "services", async () => {
    connection = await connectToHealthyServices(home, environment);
    return `all five are running, for ${home}`;
  });
  if (connection) {
    await runServiceDiagnostics(findings, connection, workspace, settings, environment);
    const hasSandbox = findings.some(({ name, ok }) => name === "sandbox" && ok);
    // No Mac has run Qi's tests, so there only the probes show that the sandbox allows and forbids what it must.
    const isUntested = platform.localSandbox === "seatbelt" && settings.sandbox === "local";
    if (hasSandbox && (flags.probe || isUntested))
      await runProbes(findings, connection, workspace, settings, environment);
    await runModelDiagnostics(findings, connection, settings, environment, provider !== undefined);
    connection.close();
  }
  print(flags.json ? json(findings) : findings.map(describeFinding).join("\n"));
  return findings.every(({ ok }) => ok) ? EXIT.completed : EXIT.failed;
}

/** Throws if a service is down or does not answer, since the later diagnostics would wait for it. */
async function connectToHealthyServices(home: string, environment: Environment): Promise<Connection> {
  const qi = await Connection.connect(home, environment);
  try {
    const faults = qi.deployed ? [] : (await readHealth(home)).flatMap((health) => describeFault(health) ?? []);
    if (faults.length > 0) throw new Error(faults.join("\n"));
    return qi;
  } catch (error) {
    qi.close();
    throw error;
  }
}

async function runServiceDiagnostics(
  findings: Finding[],
  qi: Connection,
  workspace: string,
  settings: Settings,
  environment: Environment,
): Promise<void> {
  const executor = qi.service("executor", ExecutorDefinition);
  const baseRequest = { workspace, environment: buildMinimalEnvironment(qi, environment) };
  await runDiagnostic(findings, "workspace", async () => {
    const { checks } = await executor.describe({ ...baseRequest, policy: settings.policy, discoverChecks: true });
    return `${workspace}; checks found: ${checks.map(({ command }) => command).join(", ") || "none"}`;
  });
  await runDiagnostic(findings, "sandbox", async () => {
    await probeSandbox(qi, settings, environment, workspace);
    return settings.sandbox === "host"
      ? "host: none, so commands have all your rights"
      : `${settings.sandbox}: a command ran in it`;
  });
  // The "view" is what commands can see inside the sandbox. It needs all earlier diagnostics to pass, except git's.
  if (showsView(settings.sandbox) && findings.every(({ name, ok }) => ok || name === "git"))
    await runDiagnostic(findings, "view", async () => {
      const providers = await Providers.open(qi, settings, environment);
      const scope = await buildScopeOutsideRun(qi, workspace, settings, environment, providers);
      return describeSandboxView(
        await executor.describeView({ ...scope, sandbox: settings.sandbox }),
        scope,
        environment.HOME,
      );
    });
}

async function runProbes(
  findings: Finding[],
  qi: Connection,
  workspace: string,
  settings: Settings,
  environment: Environment,
): Promise<void> {
  await runDiagnostic(findings, "probes", async () => {
    if (settings.sandbox === "docker") throw new Error("The probes use this machine's programs. Add --sandbox local.");
    const providers = await Providers.open(qi, settings, environment);
    const scope = await buildScopeOutsideRun(qi, workspace, settings, environment, providers);
    const { probes } = await qi
      .service("executor", ExecutorDefinition)
      .runProbes({ ...scope, sandbox: settings.sandbox });
    const lines = probes.map(describeProbe).join("\n");
    if (probes.some(({ outcome }) => outcome === "failed")) throw new Error(lines);
    return lines;
  });
}

function describeProbe({ claim, outcome, detail }: ProbeReportProbe): string {
  if (outcome === "untried") return `? ${claim}: not tried, since ${detail}`;
  return `${outcome === "passed" ? "✓" : "✗"} ${claim}${detail && `: ${detail}`}`;
}

async function runModelDiagnostics(
  findings: Finding[],
  qi: Connection,
  settings: Settings,
  environment: Environment,
  callsModel: boolean,
): Promise<void> {
  let trials: Finding[] = [];
  await runDiagnostic(findings, "model", async () => {
    const { main } = await chooseRunModels(await Providers.open(qi, settings, environment), settings);
    const { provider, model, effort, windowTokens } = main;
    const summary = `${provider.id}/${model} at ${provider.baseUrl}, ${describeKeySource(main, environment)}`;
    if (!callsModel) return `${summary} (not called)`;
    trials = await tryProvider(qi, settings, environment, !provider.blind);
    const vision = provider.blind ? ", no vision" : "";
    return `${summary}\n${provider.wire} wire, effort ${effort || "default"}, window ${windowTokens || "unknown"}${vision}`;
  });
  findings.push(...trials);
}

/** Runs one diagnostic and records the result. The detail is what `attempt` returns, or its error's message. */
async function runDiagnostic(findings: Finding[], name: string, attempt: () => Promise<string>): Promise<void> {
  try {
    findings.push({ name, ok: true, detail: await attempt() });
  } catch (error) {
    logIfBug(error);
    findings.push({ name, ok: false, detail: describeError(error) });
  }
}

function describeFinding({ name, ok, detail }: Finding): string {
  const label = `${ok ? "✓" : "✗"} ${name.padEnd(10)}`;
  return label + plain(detail).replaceAll("\n", `\n${" ".repeat(label.length)}`);
}

async function checkGitVersion(): Promise<string> {
  const { stdout } = await promisify(execFile)("git", ["--version"]).catch(() => {
    throw new Error("git is not on PATH. Install it: without it Qi cannot tell source files from ignored ones.");
  });
  const isTooOld = stdout.localeCompare("git version 2.32", "en", { numeric: true }) < 0;
  if (isTooOld) throw new Error(`${stdout.trim()} is too old. Install 2.32 or later.`);
  return stdout.trim();
}
