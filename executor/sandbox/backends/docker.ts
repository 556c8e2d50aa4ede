// A container as the sandbox. Its first process is the resident shell, and the attached stream is the
// only way in: a command costs no call to the engine, and the container ends when the stream does.
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Duplex, PassThrough } from "node:stream";
import type Docker from "dockerode";
import { execa } from "execa";
import type { PolicyContainer } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal, required } from "../../../proto/sys/errors.ts";
import { TERMINAL_COLUMNS, TERMINAL_ROWS } from "../../base/limits.ts";
import { findGit } from "../../base/programs.ts";
import { moved } from "../../files/places.ts";
import { byDepth, type Mount, treeOf } from "../layout.ts";
import { mountsOf } from "../mounts.ts";
import { type Blueprint, CACHE, type Enclosure, PROGRAMS } from "../port.ts";
import { relayFor } from "../relay.ts";
import { type Engine, OWNER, OWNER_LABEL, openEngine, removeContainer } from "./docker-engine.ts";

const GIT_IDENTITY = "/run/qi/gitconfig";
const LOCKED = "/run/qi/locked";
/** What is true of the host and not of an image. */
const HOST_NAME = /^(PATH|HOME|SHELL|HOSTNAME|LANG|LANGUAGE|LC_\w+|\w+_VERSION|NODE_OPTIONS|LD_\w+|DYLD_\w+)$/;
const HOST_VALUE = /(^|[:= ])~?\/(?!\/)/;
/**
 * A container's own terminal would carry the script too. So for a task the first process only waits,
 * with nothing but sh, until its child is killed; and the shell, on an exec's terminal, reads its input.
 */
const WAIT = `trap '' TERM; sh -c 'while :; do kill -STOP $$; done'; exit`;
const ON_TERMINAL = "trap : HUP INT QUIT TERM; exec 2>/proc/1/fd/2; sh -s </proc/1/fd/0; kill -KILL -1";

export async function encloseInDocker(blueprint: Blueprint): Promise<Enclosure> {
  const settings = required(blueprint.policy.container, "the container's settings");
  const engine = await openEngine(blueprint.home, settings.engine);
  const relay = await relayFor(blueprint);
  const mounts = [...mountsOf(blueprint, [...relay.mounts, await gitIdentity(blueprint)]), ...pins(blueprint)];
  const container = await engine.docker
    .createContainer(specification(blueprint, settings, engine, mounts))
    .catch((error: { statusCode?: number }) => {
      if (/invalid reference/i.test(messageOf(error)))
        throw new Refusal(`${settings.image} is not an image's name. Give one such as node:22.`);
      throw error.statusCode === 404 ? noImage(settings.image) : failedStart(settings.image, error);
    });
  const [output, errors] = [new PassThrough(), new PassThrough()];
  try {
    // Without `_body`, the options themselves would reach the shell as its first line.
    const options = { hijack: true, _query: { stream: true, stdin: true, stdout: true, stderr: true }, _body: {} };
    const input = await container.attach(options);
    const gone = new Promise((resolve) => input.on("error", resolve).on("end", resolve).on("close", resolve));
    engine.docker.modem.demuxStream(input, output, errors);
    await container.start();
    const terminal = blueprint.terminal ? await shellOnTerminal(container) : undefined;
    const portable = Object.entries(blueprint.environment).filter(
      ([name, value]) => blueprint.policy.passedVariables.includes(name) || isPortable(name, value),
    );
    return {
      input: input as unknown as Enclosure["input"],
      output: terminal ?? output,
      keyboard: terminal,
      errors,
      gone,
      directory: blueprint.workspace,
      environment: {
        ...Object.fromEntries(portable),
        ...homeVariables(CACHE),
        GIT_CONFIG_GLOBAL: GIT_IDENTITY,
        ...relay.environment,
      },
      setUp: `PATH=$PATH:${PROGRAMS}`,
      relay: relay.line,
      handle: Promise.resolve(`container:${container.id}`),
      destroy: () => removeContainer(container),
      advice: `The image ${settings.image} needs a POSIX sh on its PATH.`,
    };
  } catch (error) {
    await removeContainer(container).catch(() => {});
    throw failedStart(settings.image, error);
  }
}

function isPortable(name: string, value: string): boolean {
  return !HOST_NAME.test(name) && !HOST_VALUE.test(value);
}

/** A container's home is the project's cache. */
export function homeVariables(cache: string): Record<string, string> {
  return { HOME: cache, XDG_CACHE_HOME: cache, GOPATH: `${cache}/go`, CARGO_HOME: `${cache}/cargo` };
}

async function shellOnTerminal(container: Docker.Container): Promise<Duplex> {
  const attached = { AttachStdin: true, AttachStdout: true, AttachStderr: true, Tty: true };
  const exec = await container.exec({ Cmd: ["sh", "-c", ON_TERMINAL], ...attached });
  const terminal = await exec.start({ hijack: true, stdin: true, Tty: true });
  await exec.resize({ w: TERMINAL_COLUMNS, h: TERMINAL_ROWS });
  return terminal.on("error", () => {});
}

function specification(
  { session, network, joins, terminal }: Blueprint,
  { image, memoryMib, cpus, processes }: PolicyContainer,
  engine: Engine,
  mounts: readonly Mount[],
): Docker.ContainerCreateOptions {
  return {
    Image: image,
    Entrypoint: ["sh"],
    Cmd: terminal ? ["-c", WAIT] : ["-s"],
    User: engine.rootless ? "0:0" : `${process.getuid?.()}:${process.getgid?.()}`,
    Labels: { [OWNER_LABEL]: OWNER, "qi.session": session },
    WorkingDir: "/",
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      AutoRemove: true,
      Init: false,
      NetworkMode: joins ?? (network ? "host" : "none"),
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      Memory: memoryMib * 2 ** 20,
      MemorySwap: memoryMib * 2 ** 20,
      NanoCpus: Math.round(Math.min(cpus, engine.cpus) * 1e9),
      PidsLimit: processes,
      // The engine would keep a copy of all output.
      LogConfig: { Type: "none", Config: {} },
      Mounts: mounts.map(({ source, target, writable }) => ({
        Type: "bind",
        Source: source,
        Target: target,
        ReadOnly: !writable,
      })),
    },
  };
}

/**
 * A directory that is a mount point anywhere cannot be renamed. Docker takes one mount for each path,
 * so the pins are made on a second view of the trees, behind a directory that nobody can enter.
 */
function pins({ layout, own }: Blueprint): Mount[] {
  if (layout.pins.length === 0) return [];
  const door = join(own, "locked");
  const mounts = layout.pins.flatMap(({ source, target }) => {
    const tree = required(treeOf(layout.trees, target), "a pin's tree");
    const name = `${layout.trees.indexOf(tree)}`;
    mkdirSync(join(door, name), { recursive: true });
    const view = join(LOCKED, name);
    return [
      { source: tree.source, target: view, writable: false },
      { source, target: moved(target, tree.target, view), writable: false },
    ];
  });
  chmodSync(door, 0);
  return byDepth([{ source: door, target: LOCKED, writable: false }, ...mounts]);
}

/** The user's name and address, so that `git commit` works, and nothing else of their settings. */
async function gitIdentity({ own, workspace, environment }: Blueprint): Promise<Mount> {
  const git = findGit({ origin: workspace, environment });
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = environment;
  const options = { cwd: "/", env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL }, extendEnv: false, reject: false };
  const found = git ? (await execa(git, ["config", "--get-regexp", "^user\\.(name|email)$"], options)).stdout : "";
  const lines = [...found.matchAll(/^user\.(\w+) (.*)$/gm)].map(
    ([, key, value]) => `${key} = ${JSON.stringify(value)}`,
  );
  const source = join(own, "gitconfig");
  writeFileSync(source, ["[user]", ...lines, ""].join("\n"));
  return { source, target: GIT_IDENTITY, writable: false };
}

function noImage(image: string): Refusal {
  const dockerfile = new URL("../docker/sandbox.Dockerfile", import.meta.url).pathname;
  const fix = image === "qi-sandbox" ? `docker build -t qi-sandbox - < ${dockerfile}` : `docker pull ${image}`;
  return new Refusal(`The Docker engine has no image ${image}. Name another with --image, or get it with: ${fix}`);
}

function failedStart(image: string, error: unknown): Refusal {
  return new Refusal(
    `A container of ${image} does not start: ${messageOf(error).trim()}\nThe image needs a POSIX sh on its PATH, and the engine has to see this machine's files.`,
  );
}
