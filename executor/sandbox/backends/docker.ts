// The Docker backend. The container's PID 1 is the long-lived shell that runs commands, and it reads them from the
// attached stream. A command therefore needs no Docker API call, and the container exits when the stream closes.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Duplex, PassThrough } from "node:stream";
import type Docker from "dockerode";
import { execa } from "execa";
import { refusal } from "../../../proto/domain/problems/index.ts";
import type { PolicyContainer } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal, required, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { logIfBug } from "../../base/bugs.ts";
import { TERMINAL_COLUMNS, TERMINAL_ROWS } from "../../base/limits.ts";
import { findGit } from "../../base/programs.ts";
import { rebasePath } from "../../files/path-info.ts";
import { type Mount, sortByDepth, treeOf } from "../layout.ts";
import { prepareRelay } from "../network/proxy-relay.ts";
import { SANDBOX_CACHE, SANDBOX_PROGRAMS, type SandboxShell, type SandboxSpec } from "./backend.ts";
import { attachToContainer, type Engine, OWNER, OWNER_LABEL, openEngine, removeContainer } from "./docker-engine.ts";
import { buildMounts } from "./mounts.ts";
import { refuseForeignWorkspace } from "./workspace-owner.ts";

const GIT_IDENTITY = "/run/qi/gitconfig";
/**
 * `pinMounts` mounts below this directory, which no command may enter. It is a tmpfs, so that the engine's own kernel
 * enforces its mode. An engine in a virtual machine gets the host's directories from a file server, which may ignore a
 * mode, or be stopped by it. It is read-only, or its owner could change the mode.
 */
const INACCESSIBLE_DIRECTORY = "/run/qi/locked";
const INACCESSIBLE_OPTIONS = "ro,mode=000";
/** The directory shows the workspace with nothing hidden, so no command runs if an engine has left it open. */
const EXIT_IF_ACCESSIBLE = `if (cd ${INACCESSIBLE_DIRECTORY}) 2>/dev/null; then echo "the engine has left ${INACCESSIBLE_DIRECTORY} open" >&2; exit 1; fi`;
/** Variables with these names, or with a path as their value, are host-specific and are not passed to a container. */
const HOST_SPECIFIC_NAME = /^(PATH|HOME|SHELL|HOSTNAME|LANG|LANGUAGE|LC_\w+|\w+_VERSION|NODE_OPTIONS|LD_\w+|DYLD_\w+)$/;
const HOST_SPECIFIC_VALUE = /(^|[:= ])~?\/(?!\/)/;
/**
 * A background task needs a terminal, but a container's own TTY would also carry the shell's script. So PID 1 runs
 * IDLE_SCRIPT, which needs only sh and blocks until its child is killed. The real shell is a `docker exec` of
 * TERMINAL_SHELL_SCRIPT, which has a TTY and reads its script from PID 1's stdin.
 */
const IDLE_SCRIPT = `trap '' TERM; sh -c 'while :; do kill -STOP $$; done'; exit`;
const TERMINAL_SHELL_SCRIPT = "trap : HUP INT QUIT TERM; exec 2>/proc/1/fd/2; sh -s </proc/1/fd/0; kill -KILL -1";

export async function startInDocker(spec: SandboxSpec): Promise<SandboxShell> {
  const settings = required(spec.policy.container, "the container's settings");
  refuseForeignWorkspace(spec.workspace, spec.attachment !== undefined);
  const engine = await openEngine(spec.home, settings.engine);
  const relay = await prepareRelay(spec);
  const baseMounts = buildMounts(spec, [...relay.mounts, await mountGitIdentity(spec)]);
  const options = containerOptions(spec, settings, engine, [...baseMounts, ...pinMounts(spec)]);
  const container = await engine.docker.createContainer(options).catch((error: unknown) => {
    throw explainFailedCreation(settings.image, error);
  });
  const output = new PassThrough();
  const errors = new PassThrough();
  try {
    const input = await attachToContainer(container);
    const gone = new Promise((resolve) => input.on("error", resolve).on("end", resolve).on("close", resolve));
    engine.docker.modem.demuxStream(input, output, errors);
    await container.start();
    const terminal = spec.terminal ? await shellOnTerminal(container) : undefined;
    const portable = Object.entries(spec.environment).filter(
      ([name, value]) => spec.policy.passedVariables.includes(name) || isPortable(name, value),
    );
    return {
      input,
      output: terminal ?? output,
      keyboard: terminal,
      errors,
      gone,
      directory: spec.workspace,
      environment: {
        ...Object.fromEntries(portable),
        ...homeVariables(SANDBOX_CACHE),
        GIT_CONFIG_GLOBAL: GIT_IDENTITY,
        ...relay.environment,
      },
      setUp: `${EXIT_IF_ACCESSIBLE}; PATH=$PATH:${SANDBOX_PROGRAMS}`,
      relay: relay.line,
      networkHandle: Promise.resolve(`container:${container.id}`),
      destroy: () => removeContainer(container),
      explainFailedStart: (cause) => refusal("imageHasNoShell", { cause, image: settings.image }),
    };
  } catch (error) {
    await removeContainer(container).catch(logIfBug);
    rethrowIfBug(error);
    throw containerFailure(settings.image, error);
  }
}

function isPortable(name: string, value: string): boolean {
  return !HOST_SPECIFIC_NAME.test(name) && !HOST_SPECIFIC_VALUE.test(value);
}

/** Returns the variables that make the project's cache the container's home directory. */
export function homeVariables(cache: string): Record<string, string> {
  return { HOME: cache, XDG_CACHE_HOME: cache, GOPATH: `${cache}/go`, CARGO_HOME: `${cache}/cargo` };
}

async function shellOnTerminal(container: Docker.Container): Promise<Duplex> {
  const attached = { AttachStdin: true, AttachStdout: true, AttachStderr: true, Tty: true };
  const exec = await container.exec({ Cmd: ["sh", "-c", TERMINAL_SHELL_SCRIPT], ...attached });
  const terminal = await exec.start({ hijack: true, stdin: true, Tty: true });
  await exec.resize({ w: TERMINAL_COLUMNS, h: TERMINAL_ROWS }).catch((error: { statusCode?: number }) => {
    // Podman reports success with this status, which dockerode does not expect.
    if (error.statusCode !== 201) throw error;
  });
  return terminal.on("error", () => {});
}

function containerOptions(
  { session, network, joinsNetwork, terminal }: SandboxSpec,
  { image, memoryMib, cpus, processes }: PolicyContainer,
  engine: Engine,
  mounts: readonly Mount[],
): Docker.ContainerCreateOptions {
  return {
    Image: image,
    Entrypoint: ["sh"],
    Cmd: terminal ? ["-c", IDLE_SCRIPT] : ["-s"],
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
      NetworkMode: joinsNetwork ?? (network ? "host" : "none"),
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      // Under SELinux a labelled container could open no mount, unless the user's own files were relabelled for it.
      SecurityOpt: ["no-new-privileges", "label=disable"],
      Tmpfs: { [INACCESSIBLE_DIRECTORY]: INACCESSIBLE_OPTIONS },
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
 * Returns the mounts for the layout's pins, which are directories that must not be renamed. A directory that is a mount
 * point anywhere cannot be renamed. Docker allows only one mount for each path, so the trees are mounted a second time
 * under an inaccessible directory, and the pins are mounted there.
 */
function pinMounts({ layout }: SandboxSpec): Mount[] {
  const mounts = layout.pins.flatMap(({ source, target }) => {
    const tree = required(treeOf(layout.trees, target), "a pin's tree");
    const treeTarget = join(INACCESSIBLE_DIRECTORY, `${layout.trees.indexOf(tree)}`);
    return [
      { source: tree.source, target: treeTarget, writable: false },
      { source, target: rebasePath(target, tree.target, treeTarget), writable: false },
    ];
  });
  return sortByDepth(mounts);
}

/** Mounts a git config with only the user's name and email, so that `git commit` works. */
async function mountGitIdentity({ scratch, workspace, environment }: SandboxSpec): Promise<Mount> {
  const git = findGit({ origin: workspace, environment });
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = environment;
  const options = { cwd: "/", env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL }, extendEnv: false, reject: false };
  const found = git ? (await execa(git, ["config", "--get-regexp", "^user\\.(name|email)$"], options)).stdout : "";
  const lines = [...found.matchAll(/^user\.(\w+) (.*)$/gm)].map(
    ([, key, value]) => `${key} = ${JSON.stringify(value)}`,
  );
  const source = join(scratch, "gitconfig");
  writeFileSync(source, ["[user]", ...lines, ""].join("\n"));
  return { source, target: GIT_IDENTITY, writable: false };
}

function explainFailedCreation(image: string, error: unknown): Refusal {
  rethrowIfBug(error);
  if (/invalid reference/i.test(messageOf(error))) {
    return new Refusal(`${image} is not an image's name. Give one such as node:22.`);
  }
  if (Object(error).statusCode !== 404) return containerFailure(image, error);
  if (image !== "qi-sandbox") return refusal("imageMissing", { image });
  const dockerfile = new URL("../docker/sandbox.Dockerfile", import.meta.url).pathname;
  return refusal("defaultImageMissing", { image, dockerfile });
}

function containerFailure(image: string, error: unknown): Refusal {
  return new Refusal(
    `A container of ${image} does not start: ${messageOf(error).trim()}\nThe image needs a POSIX sh on its PATH, and the engine has to see this machine's files.`,
  );
}
