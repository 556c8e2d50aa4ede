// What each process says of itself. It starts nothing.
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
  work: string[];
}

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
  const chosen = (link?.status?.processes ?? (deployed ? SERVICES : PROCESSES).map(stopped)).filter(
    ({ name }) => name === (only ?? name),
  );
  return Promise.all(
    chosen.map(async ({ startedAtMs, ...rest }) => {
      const own =
        rest.name !== "supervisor" && (deployed || rest.state === "running")
          ? await inspectService(home, rest.name)
          : undefined;
      const memoryBytes = (rest.name === "supervisor" ? link?.status : own)?.memoryBytes ?? null;
      const uptimeMs = startedAtMs && Date.now() - startedAtMs;
      const state = own ? "running" : rest.state;
      return {
        ...rest,
        state,
        uptimeMs,
        memoryBytes,
        build: link?.status?.build ?? own?.build ?? null,
        work: own?.work ?? [],
      };
    }),
  );
}
