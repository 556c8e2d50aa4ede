// The sandbox that needs no user namespace. Landlock allows the layout's paths and no others. A seccomp filter and its
// supervisor (see ../landlock/) see to sockets, and to the protected paths inside the allowed ones.
import { closeSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { rgPath } from "@vscode/ripgrep";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { required } from "../../../proto/sys/errors.ts";
import { isWithin, privateDirectories } from "../../../proto/sys/paths.ts";
import { findProgram } from "../../base/programs.ts";
import { tryLstat, tryReaddir } from "../../files/path-info.ts";
import { type Confinement, type HiddenPath, STOPS_SIGNALS } from "../landlock/confinement.ts";
import { FIRST_WITH_SCOPES, LEAST_VERSION, Ruleset, readLandlockVersion } from "../landlock/ruleset.ts";
import { sortByDepth } from "../layout.ts";
import { createMaskSource } from "../masks.ts";
import { listLoopbackPorts } from "../network/proxy-relay.ts";
import { isKnownToHaveNoChild } from "../process-tree.ts";
import type { SandboxShell, SandboxSpec } from "./backend.ts";
import { startInProcessGroup } from "./host.ts";
import { openShellStdio } from "./stdio.ts";
import { listReplacedWorkspace, variablesWithoutMounts, withSource } from "./without-mounts.ts";

const DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/** Python's multiprocessing and browsers need this, and no variable moves it. */
const SHARED_MEMORY = "/dev/shm";

export async function startInLandlock(spec: SandboxSpec): Promise<SandboxShell> {
  const version = readLandlockVersion();
  if (version < LEAST_VERSION) throw refusal("landlockMissing");
  const confinement = describeConfinement(spec);
  const channel = await required(spec.attachment, "the attachment").supervise(confinement);
  let ruleset: Ruleset | undefined;
  try {
    ruleset = buildRuleset(spec, confinement, version);
    const shellStdio = openShellStdio(spec);
    // This lets a command open /dev/stdout.
    ruleset.allowOpenFile(shellStdio.descriptor, "write");
    const script = fileURLToPath(new URL("./landlock.cjs", import.meta.url));
    const launcher = [process.execPath, script, version < FIRST_WITH_SCOPES ? STOPS_SIGNALS : "-"];
    const shell = startInProcessGroup(spec, launcher, shellStdio, [ruleset.descriptor, channel]);
    const variables = variablesWithoutMounts(spec, shell.gone);
    return {
      ...shell,
      environment: { ...shell.environment, ...variables, ...pointJavaAt(variables.TMPDIR ?? "", spec) },
      // All that a command leaves running becomes the shell's child.
      sweep: async () => (isKnownToHaveNoChild(shell.pid) ? [] : ((await shell.sweep?.()) ?? [])),
      explainFailedStart: (cause) => refusal("landlockFailed", { cause }),
    };
  } finally {
    ruleset?.close();
    closeSync(channel);
  }
}

function describeConfinement(spec: SandboxSpec): Confinement {
  const { layout, viewMounts, tmp, cache, skills, network, proxy, policy } = spec;
  const shown = [...layout.trees, ...(viewMounts?.mounts ?? []).filter((mount) => !mount.private)];
  const writable = [...layout.trees, ...(viewMounts?.mounts ?? [])].filter((mount) => mount.writable);
  const readOnlyTrees = sortByDepth(layout.trees)
    .filter((tree) => !tree.writable)
    .map(({ source }) => source);
  const isInWritable = (path: string): boolean => writable.some(({ source }) => isWithin(source, path));
  return {
    readable: ["/proc", dirname(rgPath), ...(skills ? [skills] : []), ...shown.map(({ source }) => source)],
    writable: [tmp, cache, SHARED_MEMORY, ...writable.map(({ source }) => source)],
    readOnly: [...layout.readOnly.map(({ source }) => source), ...readOnlyTrees.filter(isInWritable)],
    pinned: layout.pins.map(({ source }) => source),
    masks: [...listHiddenPaths(spec), ...listReplacedWorkspace(spec).map((path) => ({ path }))],
    sockets: layout.trees.filter(({ source }) => tryLstat(source)?.isSocket()).map(({ source }) => source),
    hasNetwork: network,
    ports: typeof proxy === "number" ? [proxy, ...listLoopbackPorts(policy.hosts?.names ?? [])] : [],
    // A Session's commands and tasks have the same `tmp`, so they form one group.
    group: tmp,
  };
}

/** Qi's home needs no mask, since Landlock denies it. The sandbox's own directories lie in it. */
function listHiddenPaths({ home, layout, scratch }: SandboxSpec): HiddenPath[] {
  const masks = layout.masks.filter(({ target }) => !isWithin(target, home));
  const hidden = masks.flatMap((mask, index) => {
    const placeholder = mask.content && !mask.locked ? createMaskSource(mask, join(scratch, `${index}`)) : undefined;
    return withSource(layout, mask.target).map((path) => ({ path, placeholder }));
  });
  const inSharedMemory = tryReaddir(SHARED_MEMORY).map(({ name }) => join(SHARED_MEMORY, name));
  const isGranted = (path: string): boolean =>
    [home, ...layout.trees.map(({ source }) => source)].some((each) => isWithin(path, each));
  return [...hidden, ...inSharedMemory.filter((path) => !isGranted(path)).map((path) => ({ path }))];
}

function buildRuleset(spec: SandboxSpec, { readable, writable, masks }: Confinement, version: number): Ruleset {
  const ruleset = new Ruleset(version);
  const except = [...privateDirectories(spec.home), ...listReplacedWorkspace(spec)];
  const isMasked = (path: string): boolean => masks.some((mask) => mask.path === path);
  for (const path of readable.filter((each) => !isMasked(each))) ruleset.allow(path, "read", except);
  for (const path of [...DEVICES, ...writable])
    ruleset.allow(path, path === SHARED_MEMORY ? "writeWithoutListing" : "write", except);
  return ruleset;
}

/**
 * Java does not read TMPDIR. It says on stderr that it has read JAVA_TOOL_OPTIONS, so only a machine with Java gets it.
 */
function pointJavaAt(tmp: string, { environment, workspace }: SandboxSpec): Record<string, string> {
  if (!environment.JAVA_HOME && !findProgram("java", environment.PATH, workspace)) return {};
  return { JAVA_TOOL_OPTIONS: `-Djava.io.tmpdir="${tmp}" ${environment.JAVA_TOOL_OPTIONS ?? ""}`.trim() };
}
