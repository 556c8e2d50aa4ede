// Validates a new Run's paths and sandbox, and lists the tools and checks that the Run gets.
import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { refusal } from "../../proto/domain/problems/index.ts";
import { hasMounts } from "../../proto/domain/sandboxes.ts";
import { type DescribeRequest, type Description, Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import { isDeployed } from "../../proto/rpc/deployment.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isWithin, refusePrivateOverlap } from "../../proto/sys/paths.ts";
import { platform } from "../../proto/sys/platform.ts";
import { chooseChecks } from "../checks/discover.ts";
import { tryLstat, tryRealpath } from "../files/path-info.ts";
import { readBranch } from "../files/workspace-state.ts";
import { refuseForeignWorkspace } from "../sandbox/backends/workspace-owner.ts";
import { profilesInImage, profilesOnPath } from "../tools/shell-profiles.ts";
import type { ExecutorDeps } from "./deps.ts";
import { toolSpecs } from "./prepare.ts";

/** These are refused, since a file tool could read other processes' memory and environment through them. */
const VIRTUAL_FILE_SYSTEMS = ["/proc", "/sys", "/dev"];

type PathRole = "workspace" | "mount" | "writable path";

/** Returns the tools and checks of a new Run. A Run that could not work is refused here, before any model call. */
export async function describeRun(
  { home, sandboxes, servers: mcp }: ExecutorDeps,
  request: DescribeRequest,
): Promise<Description> {
  // `sandbox` is the kind to try out, and `no_kind` if the Run starts no commands. `host` means no sandbox.
  const { environment, sandbox, policy, capabilities, extensions = Extensions.create() } = request;
  // A request with no workspace only tests the sandbox, so Qi's install directory serves as a dummy workspace.
  const workspace = request.workspace || dirname(fileURLToPath(import.meta.url));
  checkDirectory(home, workspace, "workspace");
  for (const { path } of policy?.mounts ?? []) checkExisting(home, path, "mount");
  for (const path of policy?.sockets ?? []) checkSocket(home, path);
  if (sandbox !== "no_kind") for (const path of policy?.writable ?? []) prepareWritable(home, path);
  if (sandbox !== "no_kind" && sandbox !== "host") {
    if (request.intendedWorkspace) refuseForeignWorkspace(request.intendedWorkspace, true);
    else refuseForeignWorkspace(workspace, capabilities.includes("write"));
  }
  const checks = chooseChecks(request);
  const scope = Scope.create({ workspace, origin: workspace, environment, policy });
  if (sandbox !== "no_kind" && sandbox !== "docker") {
    if (request.workspace) await sandboxes.probeOnce(scope, sandbox);
    else await sandboxes.probe(scope, sandbox);
  }
  // A profile is a language that a `shell` call can be written in.
  const profiles = sandbox === "docker" ? await profilesInImage(sandboxes, scope) : profilesOnPath(scope);
  // An MCP server is offered only if the user has approved ("bound") some of what it provides.
  const servers = extensions.servers.flatMap((server) => (mcp.listBound(server).length > 0 ? server.name : []));
  return {
    tools: toolSpecs({ capabilities, profiles, extensions, servers, sandboxed: request.kind !== "host" }),
    servers,
    checks,
    platform: platform.name,
    hasMounts: hasMounts(request.kind),
    branch: readBranch(home, scope),
  };
}

function prepareWritable(home: string, path: string): void {
  refusePrivateOverlap(home, path, "The writable path");
  // A sandboxed command cannot create the directory itself, since its parent is read-only.
  if (!existsSync(path)) mkdirSync(path, { recursive: true });
  checkDirectory(home, path, "writable path");
}

function checkDirectory(home: string, path: string, role: PathRole): void {
  checkExisting(home, path, role);
  if (!statSync(path).isDirectory()) throw refusal("pathNotDirectory", { role, path });
}

function checkExisting(home: string, path: string, role: PathRole): void {
  if (!existsSync(path)) {
    const missing = role === "workspace" ? "workspaceMissing" : "pathMissing";
    throw refusal(isDeployed(home) ? "pathMissingInDeployment" : missing, { role, path });
  }
  if (tryLstat(tryRealpath(path) ?? path)?.isSocket()) throw refusal("pathIsSocket", { role, path });
  refusePrivateOverlap(home, path, `The ${role}`);
  if (VIRTUAL_FILE_SYSTEMS.some((directory) => isWithin(directory, path)) && !isWithin("/dev/shm", path)) {
    throw new Refusal(`The ${role} ${path} is part of the running system, which no tool is given.`);
  }
}

/** A missing socket is accepted, since its server may start before a command needs it. */
function checkSocket(home: string, path: string): void {
  const real = tryRealpath(path) ?? path;
  refusePrivateOverlap(home, real, "The socket");
  if (tryLstat(real)?.isSocket() === false) throw refusal("pathNotSocket", { path });
}
