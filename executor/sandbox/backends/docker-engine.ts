// Reaching a Docker engine, and clearing away the containers of executors that died.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type Docker from "dockerode";
import { log } from "../../../proto/rpc/log.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { codeOf, messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { statePath } from "../../../proto/sys/paths.ts";

export const OWNER_LABEL = "qi.executor";
export const OWNER: string = randomUUID();
const ANSWER_MS = 10_000;

interface Info {
  NCPU: number;
  CpuCfsQuota?: boolean;
  SecurityOptions?: string[];
}

export interface Engine {
  docker: Docker;
  /** The most that a container can be limited to, or 0 where the engine takes no such limit. */
  cpus: number;
  /** The user is root inside a rootless engine. */
  rootless: boolean;
}

/** Notes the engine on disk first, so that the next executor knows where to look for leftovers. */
export async function openEngine(home: string, address: string): Promise<Engine> {
  const docker = await client(address);
  // The published types lack the option that every call takes.
  const ask = docker.info.bind(docker) as (options: { abortSignal: AbortSignal }) => Promise<Info>;
  const info = await ask({ abortSignal: AbortSignal.timeout(ANSWER_MS) }).catch((error: unknown) => {
    const fix =
      codeOf(error) === "EACCES"
        ? "Add yourself to the docker group"
        : "Start Docker, or set DOCKER_HOST to a running engine";
    throw new Refusal(`No Docker engine answers at ${address} (${messageOf(error)}). ${fix}, or use --sandbox local.`);
  });
  const note = join(statePath(home, "engines"), `${OWNER}.${sha256(address).slice(0, 16)}.v1`);
  if (!existsSync(note)) writeDurably(note, Buffer.from(address));
  return {
    docker,
    cpus: info.CpuCfsQuota === false ? 0 : info.NCPU,
    rootless: info.SecurityOptions?.includes("name=rootless") ?? false,
  };
}

/** A container ends by itself when its executor's connection closes. This is for one that did not. */
export async function reapContainers(home: string): Promise<void> {
  const directory = statePath(home, "engines");
  for (const name of existsSync(directory) ? readdirSync(directory) : []) {
    const [owner] = name.split(".");
    if (owner === OWNER) continue;
    try {
      const docker = await client(readFileSync(join(directory, name), "utf8"));
      const left = await docker.listContainers({
        abortSignal: AbortSignal.timeout(ANSWER_MS),
        all: true,
        filters: { label: [`${OWNER_LABEL}=${owner}`] },
      });
      await Promise.all(left.map(({ Id }) => removeContainer(docker.getContainer(Id))));
    } catch (error) {
      log("error", `Containers could not be reaped: ${messageOf(error)}`);
      // An engine that is merely busy is asked again at the next start.
      if (codeOf(error) !== "ENOENT") continue;
    }
    rmSync(join(directory, name), { force: true });
  }
}

export async function removeContainer(container: Docker.Container): Promise<void> {
  await container.remove({ force: true, v: true }).catch((error: { statusCode?: number }) => {
    // It is gone, or on its way.
    if (error.statusCode !== 404 && error.statusCode !== 409) throw error;
  });
}

async function client(address: string): Promise<Docker> {
  const { default: Client } = await import("dockerode");
  if (address.startsWith("unix://")) return new Client({ socketPath: address.slice("unix://".length) });
  const url = URL.parse(address);
  if (url?.protocol === "tcp:") return new Client({ host: url.hostname, port: url.port || 2375, protocol: "http" });
  throw new Refusal(
    `DOCKER_HOST is ${address}. Set it to unix://PATH or tcp://HOST:PORT, for an engine that sees this machine's files.`,
  );
}
