import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { type DescribeRequest, type Description, Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import { isDeployed } from "../../proto/rpc/deployment.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { checkApart, isWithin } from "../../proto/sys/paths.ts";
import { chooseChecks } from "../checks/discover.ts";
import { look, resolved } from "../files/places.ts";
import { profilesInImage, profilesOnPath } from "../tools/shell-profiles.ts";
import type { ExecutorDeps } from "./execute.ts";
import { toolSpecs } from "./prepare.ts";

/** Through these, a file tool would read other processes. */
const SYSTEM = ["/proc", "/sys", "/dev"];
const MEND = "Mend the flag, or the setting that qi config shows.";

/** What a new Run has to work with. Refuses one that could not work, before any model is paid. */
export async function describe(
  { home, sandboxes, servers: mcp }: ExecutorDeps,
  request: DescribeRequest,
): Promise<Description> {
  const { environment, sandbox, policy, capabilities, extensions = Extensions.create() } = request;
  // Qi's own programs do for a trial of the sandbox, and are there even where the workspace is refused.
  const workspace = request.workspace || dirname(fileURLToPath(import.meta.url));
  checkDirectory(home, workspace, "The workspace");
  for (const { path } of policy?.mounts ?? []) checkExisting(home, path, "The mount");
  for (const path of policy?.sockets ?? []) checkSocket(home, path);
  for (const path of sandbox === "no_kind" ? [] : (policy?.writable ?? [])) {
    checkApart(home, path, "The writable path");
    // A tool could not make its own directory, since the place above is read-only.
    if (!existsSync(path)) mkdirSync(path, { recursive: true });
    checkDirectory(home, path, "The writable path");
  }
  const checks = chooseChecks(request);
  const scope = Scope.create({ workspace, origin: workspace, environment, policy });
  if (sandbox !== "no_kind" && sandbox !== "docker")
    await (request.workspace ? sandboxes.probeOnce(scope, sandbox) : sandboxes.probe(scope, sandbox));
  const profiles = sandbox === "docker" ? await profilesInImage(sandboxes, scope) : profilesOnPath(scope);
  const servers = extensions.servers.flatMap((server) => (mcp.bound(server).length > 0 ? server.name : []));
  return {
    tools: toolSpecs({ capabilities, profiles, extensions, servers, sandboxed: request.kind !== "host" }),
    servers,
    checks,
    platform: process.platform,
  };
}

function checkDirectory(home: string, path: string, what: string): void {
  checkExisting(home, path, what);
  if (!statSync(path).isDirectory()) throw new Refusal(`${what} ${path} is not a directory. ${MEND}`);
}

function checkExisting(home: string, path: string, what: string): void {
  const place = isDeployed(home) ? " in the executor's container, which has only the deployment's workspace" : "";
  if (!existsSync(path)) throw new Refusal(`${what} ${path} does not exist${place}. ${MEND}`);
  if (look(resolved(path) ?? path)?.isSocket())
    throw new Refusal(`${what} ${path} is a socket. Grant it with --allow-socket.`);
  checkPlace(home, path, what);
}

/** One that is not there yet may be by the time that a command needs it. */
function checkSocket(home: string, path: string): void {
  const real = resolved(path) ?? path;
  checkApart(home, real, "The socket");
  if (look(real)?.isSocket() === false) throw new Refusal(`${path} is not a Unix socket. ${MEND}`);
}

function checkPlace(home: string, path: string, what: string): void {
  checkApart(home, path, what);
  if (SYSTEM.some((directory) => isWithin(directory, path)) && !isWithin("/dev/shm", path))
    throw new Refusal(`${what} ${path} is part of the running system, which no tool is given.`);
}
