// Asks each of Qi's processes for its status, without starting any.
import { isDeployed } from "../../proto/rpc/deployment.ts";
import { type ProcessName, SERVICES, socketPath } from "../../proto/sys/paths.ts";
import type { ProcessStatus } from "../supervisor/protocol.ts";
import { deployedAddress, inspectService } from "./client.ts";
import { SupervisorLink } from "./supervisor-link.ts";

export const PROCESSES: readonly ProcessName[] = ["supervisor", ...SERVICES];

export interface ProcessHealth extends Omit<ProcessStatus, "startedAtMs"> {
  uptimeMs: number | null;
  memoryBytes: number | null;
  build: string | null;
  /** One line for each thing that the service is working on. */
  work: string[];
}

/** `only` limits the result to the process with that name. */
export async function readHealth(home: string, only?: string): Promise<ProcessHealth[]> {
  const link = await SupervisorLink.dial(home);
  const deployed = isDeployed(home);
  link?.close();
  const stopped = (name: ProcessName): ProcessStatus => ({
    name,
    pid: null,
    state: "stopped",
    address: deployed && name !== "supervisor" ? deployedAddress(home, name) : `unix://${socketPath(home, name)}`,
    startedAtMs: null,
    restarts: 0,
  });
  const processes = link?.status?.processes ?? (deployed ? SERVICES : PROCESSES).map(stopped);
  const chosen = processes.filter(({ name }) => only === undefined || name === only);
  return Promise.all(
    chosen.map(async ({ startedAtMs, ...rest }) => {
      const { name } = rest;
      // A deployment has no supervisor to say which services run, so each one is asked.
      const mayBeRunning = deployed || rest.state === "running";
      const reported = name !== "supervisor" && mayBeRunning ? await inspectService(home, name) : undefined;
      const memoryBytes = (name === "supervisor" ? link?.status : reported)?.memoryBytes ?? null;
      const uptimeMs = startedAtMs && Date.now() - startedAtMs;
      const state = reported ? "running" : rest.state;
      return {
        ...rest,
        state,
        uptimeMs,
        memoryBytes,
        build: link?.status?.build ?? reported?.build ?? null,
        work: reported?.work ?? [],
      };
    }),
  );
}
