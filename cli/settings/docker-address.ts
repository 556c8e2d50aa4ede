// Finds the address of the user's Docker engine as the `docker` command would, and then by the usual sockets.

import { accessSync, constants, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { expandHome } from "../../proto/sys/paths.ts";
import type { Environment } from "../supervisor/home.ts";

/**
 * Returns the address in the form that DOCKER_HOST has. It is empty if the chosen context cannot be read, since no
 * other engine may take that one's place. `runDirectory` holds the sockets of the system's services.
 */
export function findDockerAddress(environment: Environment, runDirectory = "/var/run"): string {
  if (environment.DOCKER_HOST) return environment.DOCKER_HOST;
  const configDirectory = environment.DOCKER_CONFIG || expandHome("~/.docker", environment);
  const context = environment.DOCKER_CONTEXT || readText(join(configDirectory, "config.json"), ["currentContext"]);
  if (context && context !== "default") {
    return readText(join(configDirectory, "contexts/meta", sha256(context), "meta.json"), [
      "Endpoints",
      "docker",
      "Host",
    ]);
  }
  const systemSocket = join(runDirectory, "docker.sock");
  const candidates = [systemSocket, ...listOtherSockets(environment, runDirectory)];
  return `unix://${candidates.find(isUsableSocket) ?? systemSocket}`;
}

/** Podman's come last, because `docker build` is less likely to have put an image there. */
function listOtherSockets(environment: Environment, runDirectory: string): string[] {
  const home = expandHome("~", environment);
  const runtime = environment.XDG_RUNTIME_DIR || join(runDirectory, `user/${process.getuid?.()}`);
  const config = environment.XDG_CONFIG_HOME || join(home, ".config");
  const data = environment.XDG_DATA_HOME || join(home, ".local/share");
  return Object.values({
    rootlessDocker: join(runtime, "docker.sock"),
    dockerDesktop: join(home, ".docker/run/docker.sock"),
    dockerDesktopOnLinux: join(home, ".docker/desktop/docker.sock"),
    orbStack: join(home, ".orbstack/run/docker.sock"),
    colima: join(environment.COLIMA_HOME || join(home, ".colima"), "default/docker.sock"),
    colimaByXdg: join(config, "colima/default/docker.sock"),
    rancherDesktop: join(home, ".rd/docker.sock"),
    rootlessPodman: join(runtime, "podman/podman.sock"),
    podmanMachine: join(data, "containers/podman/machine/podman.sock"),
    podman: join(runDirectory, "podman/podman.sock"),
  });
}

/** Connecting to a socket takes the permission to write to it. */
function isUsableSocket(path: string): boolean {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isSocket()) return false;
    accessSync(path, constants.W_OK);
    return true;
  } catch (error) {
    rethrowIfBug(error);
    return false;
  }
}

/** Returns the string that the keys lead to in a JSON file, or "" if there is none. */
function readText(file: string, keys: readonly string[]): string {
  try {
    let value: unknown = JSON.parse(readFileSync(file, "utf8"));
    for (const key of keys) value = Object(value)[key];
    return typeof value === "string" ? value : "";
  } catch (error) {
    rethrowIfBug(error);
    return "";
  }
}
