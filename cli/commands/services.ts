import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BUILD } from "../../proto/runtime/build.ts";
import { logPath, type ProcessName, SERVICES, socketPath } from "../../proto/runtime/paths.ts";
import { ensureServices, Link } from "../sdk/services.ts";
import { cancelRun } from "../sdk/sessions.ts";
import type { ProcessStatus } from "../supervisor/protocol.ts";
import { duration, json, plain, table } from "../view/text.ts";
import { type Invocation, print, withQi } from "./invocation.ts";

const PROCESSES: readonly ProcessName[] = ["supervisor", ...SERVICES];
const LOG_LINES = 200;
const CANCEL_WAIT_MS = 10_000;

export async function statusCommand({ home, flags }: Invocation, only?: string): Promise<undefined> {
  const link = await Link.dial(home);
  link?.close();
  const stopped = (name: ProcessName): ProcessStatus => ({
    name,
    pid: null,
    state: "stopped",
    address: `unix://${socketPath(home, name)}`,
    startedAtMs: null,
    restarts: 0,
  });
  const rows = (link?.status?.processes ?? PROCESSES.map(stopped))
    .filter(({ name }) => name === (only ?? name))
    .map(({ startedAtMs, ...rest }) => ({
      ...rest,
      uptimeMs: startedAtMs && Date.now() - startedAtMs,
      build: link?.status?.build ?? null,
    }));
  if (flags.json) return print(json(rows));
  const cells = rows.map((row) => [
    row.name,
    row.state,
    `${row.pid ?? "-"}`,
    row.uptimeMs === null ? "-" : duration(row.uptimeMs),
    `${row.restarts}`,
    row.address,
  ]);
  return print(table([["NAME", "STATE", "PID", "UPTIME", "RESTARTS", "ADDRESS"], ...cells]));
}

export async function startCommand(invocation: Invocation): Promise<undefined> {
  (await ensureServices(invocation.home, invocation.environment)).close();
  return statusCommand(invocation);
}

export async function stopCommand(invocation: Invocation): Promise<undefined> {
  const stopped = await stopServices(invocation);
  return invocation.flags.json ? statusCommand(invocation) : print(stopped ? "Stopped." : "Nothing was running.");
}

export async function restartCommand(invocation: Invocation, only?: string): Promise<undefined> {
  const link = only && only !== "supervisor" ? await Link.dial(invocation.home) : undefined;
  const current = (): ProcessStatus | undefined => link?.status?.processes.find(({ name }) => name === only);
  const pid = current()?.pid;
  if (link && pid) {
    // Any service may be killed at any moment, and the supervisor then starts another.
    process.kill(pid);
    while (link.open && (current()?.pid === pid || current()?.state !== "running")) await link.news();
  } else await stopServices(invocation);
  link?.close();
  return startCommand(invocation);
}

export async function logsCommand({ home, flags }: Invocation, only?: string): Promise<undefined> {
  for (const name of PROCESSES.filter((each) => each === (only ?? each) && existsSync(logPath(home, each)))) {
    for (const line of readFileSync(logPath(home, name), "utf8").split("\n").filter(Boolean).slice(-LOG_LINES)) {
      print(flags.json ? json({ service: name, ...logEntry(line) }) : plain(only ? line : `${name} ${line}`));
    }
  }
}

/** What a crashing process prints is not JSON. */
function logEntry(line: string): object {
  try {
    return Object(JSON.parse(line));
  } catch {
    return { level: "error", message: line };
  }
}

/** Live Runs are cancelled first, so that none is left with an effect of unknown outcome. */
export async function stopServices(invocation: Invocation): Promise<boolean> {
  const link = await Link.dial(invocation.home);
  if (!link) return false;
  if (link.status?.busy && link.status.build === BUILD) {
    await withQi(invocation, async (qi) => {
      const live = (await qi.kernel.listSessions({})).sessions.filter(({ status }) => status === "running");
      const patience = sleep(CANCEL_WAIT_MS, undefined, { ref: false });
      await Promise.race([Promise.allSettled(live.map(({ id }) => cancelRun(qi, id))), patience]);
    }).catch(() => {
      // A kernel that cannot cancel is one more reason to stop.
    });
  }
  link.send("stop");
  await link.closed();
  return true;
}
