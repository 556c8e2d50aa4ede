import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Argument } from "commander";
import { isDeployed } from "../../../proto/rpc/deployment.ts";
import { BUILD } from "../../../proto/sys/build.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { logPath, socketDirectory } from "../../../proto/sys/paths.ts";
import { COMPOSE_ADVICE } from "../../client/client.ts";
import { logIfBug } from "../../client/errors.ts";
import { PROCESSES, readHealth } from "../../client/health.ts";
import { cancelRun, listSessions } from "../../client/sessions.ts";
import { ensureServices, SupervisorLink } from "../../client/supervisor-link.ts";
import { stopTasks } from "../../client/tasks.ts";
import type { ProcessStatus, Status } from "../../supervisor/protocol.ts";
import { duration, json, mebibytes, plain, table } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { declareDeployCommand } from "./deploy.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";

const LOG_LINES = 200;
const FAREWELL_MS = 3000;
const CANCEL_WAIT_MS = 10_000;

export function declareServiceCommands(qi: CommandGroup): void {
  const services = qi.addGroup("services", "inspect and control the background processes");
  const name = new Argument("[name]", "only this one").choices(PROCESSES);
  services.add("status", "show the processes; starts nothing", statusCommand).addArgument(name);
  services.add("start", "start them", startCommand);
  services.add("stop", "cancel live Runs and tasks, and stop them", stopCommand);
  services.add("restart", "stop and start them, or replace one", restartCommand).addArgument(name);
  services.add("logs", "print the end of their logs", logsCommand).addArgument(name);
  declareDeployCommand(services);
}

async function statusCommand({ home, flags }: Invocation, only?: string): Promise<undefined> {
  const rows = await readHealth(home, only);
  if (flags.json) return print(json(rows));
  const cells = rows.map(({ name, state, pid, uptimeMs, restarts, memoryBytes, work }) => [
    name,
    state,
    `${pid ?? "-"}`,
    uptimeMs === null ? "-" : duration(uptimeMs),
    `${restarts}`,
    memoryBytes === null ? "-" : mebibytes(memoryBytes),
    work.join("; "),
  ]);
  print(table([["NAME", "STATE", "PID", "UPTIME", "RESTARTS", "MEMORY", "WORK"], ...cells]));
  const build = !isDeployed(home) && rows[0]?.build;
  return build ? print(plain(`\nbuild ${build}, sockets in ${socketDirectory(home)}`)) : undefined;
}

async function startCommand(invocation: Invocation): Promise<undefined> {
  checkLocal(invocation.home);
  (await ensureServices(invocation.home, invocation.environment)).close();
  return statusCommand(invocation);
}

async function stopCommand(invocation: Invocation): Promise<undefined> {
  checkLocal(invocation.home);
  const stopped = await stopServices(invocation);
  if (stopped?.awake) warn("Watchers sleep until the services start again: qi services start");
  return invocation.flags.json ? statusCommand(invocation) : print(stopped ? "Stopped." : "Nothing was running.");
}

async function restartCommand(invocation: Invocation, only?: string): Promise<undefined> {
  const link = only && only !== "supervisor" ? await SupervisorLink.dial(invocation.home) : undefined;
  const current = (): ProcessStatus | undefined => link?.status?.processes.find(({ name }) => name === only);
  const pid = current()?.pid;
  if (link && pid) {
    // Any service may be killed at any moment, and the supervisor then starts another.
    process.kill(pid);
    while (link.open && (current()?.pid === pid || current()?.state !== "running")) await link.waitForStatus();
  } else await stopServices(invocation);
  link?.close();
  return startCommand(invocation);
}

async function logsCommand({ home, flags }: Invocation, only?: string): Promise<undefined> {
  checkLocal(home);
  for (const name of PROCESSES.filter((each) => each === (only ?? each) && existsSync(logPath(home, each)))) {
    for (const line of readFileSync(logPath(home, name), "utf8").split("\n").filter(Boolean).slice(-LOG_LINES)) {
      print(flags.json ? json({ service: name, ...logEntry(line) }) : plain(only ? line : `${name} ${line}`));
    }
  }
}

function checkLocal(home: string): void {
  if (isDeployed(home)) throw new Refusal(`${home} is a deployment's client. ${COMPOSE_ADVICE}`);
}

/** What a crashing process prints is not JSON. */
function logEntry(line: string): object {
  try {
    return Object(JSON.parse(line));
  } catch {
    return { level: "error", message: line };
  }
}

/** Live Runs and tasks are ended first, so that no effect is left with an unknown outcome, and no task lost. */
export async function stopServices(invocation: Invocation): Promise<Status | undefined> {
  const link = await SupervisorLink.dial(invocation.home);
  if (!link) return undefined;
  if (link.status?.busy && link.status.build === BUILD) {
    // If the kernel cannot cancel them, that is one more reason to stop it.
    await withConnection(invocation, async (qi) => {
      const live = (await listSessions(qi, {}, ({ id, status }) => (status === "running" ? [id] : []))).flat();
      const patience = sleep(CANCEL_WAIT_MS, undefined, { ref: false });
      await Promise.race([Promise.allSettled(live.map((id) => cancelRun(qi, id))), patience]);
      await Promise.race([stopTasks(qi), patience]);
    }).catch(logIfBug);
    // Their clients get a moment to hear how they ended.
    for (const deadline = Date.now() + FAREWELL_MS; link.status.users > 0 && Date.now() < deadline; ) await sleep(10);
  }
  link.send("stop");
  await link.closed();
  return link.status;
}
