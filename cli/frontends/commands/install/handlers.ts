// `qi install`: adds, lists, updates and removes extension packages. A "lock" here is a lockfile that pins packages,
// and a "scope" says whose it is: the user's or the project's.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { readText } from "../../../../proto/sys/settings-file.ts";
import { checkNoLinks } from "../../../settings/extensions/links.ts";
import { PROJECT_LOCK, type Scope } from "../../../settings/extensions/places.ts";
import { pathsOf, resolveWorkspace } from "../../../settings/flags.ts";
import {
  type Lock,
  parseLock,
  readLock,
  serializeLock,
  storePath,
  userLockPath,
} from "../../../settings/packages/lock.ts";
import { type PackageRequest, parseSource } from "../../../settings/packages/sources.ts";
import { PackageStore, type StagedPackage } from "../../../settings/packages/store.ts";
import { isTrusted, recordTrust } from "../../../settings/trust.ts";
import { prepareHome } from "../../../supervisor/home.ts";
import { escapeInvisibleCharacters, formatTable, json, oneLine } from "../../../view/text.ts";
import { confirm, EXIT, type Invocation, print, warn, withStopSignals } from "../invocation.ts";

type LockEntry = Lock["packages"][string];
type PackageReport = LockEntry & {
  id: string;
  scope: Scope;
  status: string;
  resources?: { kind: string; id: string }[];
};

/** A lock file, with the operations that change it and the store of packages. */
interface LockfileHandle {
  scope: Scope;
  lock: Lock;
  trusted: boolean;
  store: PackageStore;
  /** Fetches a package into a staging area, without installing it. */
  stage(request: PackageRequest): Promise<StagedPackage>;
  /**
   * Moves the staged packages into the store and writes `packages` to the lockfile. Without `packages`, the lockfile is
   * left unchanged and marked as trusted.
   */
  commit(staged: StagedPackage[], packages?: Lock["packages"]): void;
}

interface InstallFlags {
  scope?: Scope;
  yes?: boolean;
}

export function installCommand(invocation: Invocation<InstallFlags>, text?: string): Promise<number> {
  if (text === undefined)
    return withLockfiles(invocation, chooseScopes(invocation), (lockfile) => installFromLockfile(invocation, lockfile));
  const scope = invocation.flags.scope === "project" ? "project" : "user";
  const request = parseSource(text, scope === "project" ? resolveWorkspace(invocation) : undefined);
  if (scope === "project" && request.specifier.startsWith(".."))
    warn(`The lock will name ${request.specifier}, outside the project, where a teammate may not have it.`);
  return withLockfiles(invocation, [scope], async (lockfile) => {
    const staged = await lockfile.stage(request);
    const { id } = staged.manifest;
    const old = Object.hasOwn(lockfile.lock.packages, id) ? lockfile.lock.packages[id]?.source : undefined;
    if (old && toUnversionedSource(old) !== toUnversionedSource(request))
      throw new Refusal(
        `A package ${id} is already installed from ${toUnversionedSource(old)}. To replace it, first: qi install remove ${id}`,
      );
    return commitStaged(lockfile, [staged], "installed");
  });
}

export function updateCommand(invocation: Invocation<InstallFlags>, id?: string): Promise<number> {
  return withLockfiles(invocation, chooseScopes(invocation, id), async (lockfile) => {
    const chosen = Object.entries(lockfile.lock.packages).filter(([name]) => id === undefined || name === id);
    if (chosen.length > 0 && !lockfile.trusted)
      throw new Refusal(`${PROJECT_LOCK} is not trusted. To review it and get its packages: qi install`);
    const staged: StagedPackage[] = [];
    for (const [name, { source }] of chosen) {
      // The user saw only the resolved source when trusting the lockfile, so an update must not fetch from elsewhere.
      if (toUnversionedSource(source) !== toUnversionedSource({ ...source, specifier: source.resolved }))
        throw new Refusal(`The lock has two sources for ${name}. Remove it, and install it anew.`);
      const next = await lockfile.stage({ type: source.type, specifier: source.specifier });
      if (next.manifest.id !== name)
        throw new Refusal(
          `${toUnversionedSource(source)} now holds ${next.manifest.id}, not ${name}. Remove it, and install it anew.`,
        );
      staged.push(next);
    }
    return staged.length > 0 ? commitStaged(lockfile, staged, "updated") : [];
  });
}

export function removeCommand(invocation: Invocation<InstallFlags>, id: string): Promise<number> {
  const scopes = chooseScopes(invocation, id);
  if (scopes.length > 1)
    throw new Refusal(`Both you and this project have ${id}. Say which with --scope user or --scope project.`);
  return withLockfiles(invocation, scopes, async ({ lock, scope, commit }) => {
    const { [id]: entry, ...rest } = lock.packages;
    commit([], rest);
    return entry ? [{ id, scope, ...entry, status: "removed" }] : [];
  });
}

export async function listPackagesCommand(invocation: Invocation<InstallFlags>): Promise<undefined> {
  const reports = chooseScopes(invocation).flatMap((scope) => {
    const { lock, trusted } = readLockfile(invocation, scope);
    return Object.entries(lock.packages).map(([id, entry]) => {
      if (!trusted) return { id, scope, ...entry, status: "not trusted" };
      const isStored = existsSync(storePath(invocation.home, entry.source.digest));
      return { id, scope, ...entry, status: isStored ? "installed" : "missing" };
    });
  });
  return showReports(invocation, reports);
}

/** Installs exactly the versions that the lockfile pins. */
async function installFromLockfile(
  invocation: Invocation<InstallFlags>,
  { lock, scope, trusted, store, stage, commit }: LockfileHandle,
): Promise<PackageReport[]> {
  const entries = Object.entries(lock.packages);
  if (entries.length === 0) return [];
  const sources = entries.map(
    ([id, { source }]) => `  ${escapeInvisibleCharacters(json(`${id} ${source.type}:${source.resolved}`))}`,
  );
  const question = [`${PROJECT_LOCK} names:`, ...sources, "Trust it, and fetch these?"].join("\n");
  if (!trusted && !(await confirm(invocation, question))) throw new Refusal("Nothing was installed for this project.");
  const staged: StagedPackage[] = [];
  const reports: PackageReport[] = [];
  for (const [id, entry] of entries) {
    const { type, resolved, digest } = entry.source;
    const fetched = store.holds(digest) ? undefined : await stage({ type, specifier: resolved });
    if (fetched && fetched.source.digest !== digest)
      throw new Error(
        `${type}:${resolved} does not have the bytes that the lock names, so nothing was installed. If that is meant: qi install ${type}:${resolved} --scope ${scope}`,
      );
    if (fetched) staged.push(fetched);
    reports.push({ id, scope, ...entry, status: fetched ? "installed" : "unchanged" });
  }
  commit(staged);
  return reports;
}

function commitStaged(
  { lock, scope, commit }: LockfileHandle,
  staged: StagedPackage[],
  changedStatus: string,
): PackageReport[] {
  const entries = staged.map(({ manifest: { id, version }, source }): [string, LockEntry] => [id, { version, source }]);
  commit(staged, { ...lock.packages, ...Object.fromEntries(entries) });
  return staged.map(({ manifest: { id, version, resources }, source }) => {
    const status = lock.packages[id]?.source?.digest === source.digest ? "unchanged" : changedStatus;
    return { id, scope, version, source, status, resources: resources.map(({ kind, id }) => ({ kind, id })) };
  });
}

/** Runs `work` on each scope's lockfile, deletes unused packages from the store, and prints the reports. */
function withLockfiles(
  invocation: Invocation<InstallFlags>,
  scopes: Scope[],
  work: (lockfile: LockfileHandle) => Promise<PackageReport[]>,
): Promise<number> {
  const { home } = invocation;
  const workspace = resolveWorkspace(invocation);
  prepareHome(home);
  return withStopSignals(async (signal) => {
    const store = new PackageStore(home);
    const reports: PackageReport[] = [];
    try {
      for (const scope of scopes) {
        const lockfile = openLockfile(invocation, workspace, scope, store, signal);
        reports.push(...(await work(lockfile)));
      }
      store.sweep();
    } finally {
      store.close();
    }
    showReports(invocation, reports);
    return EXIT.completed;
  });
}

function openLockfile(
  invocation: Invocation<InstallFlags>,
  workspace: string,
  scope: Scope,
  store: PackageStore,
  signal: AbortSignal,
): LockfileHandle {
  const { environment } = invocation;
  const { path, text, lock, trusted } = readLockfile(invocation, scope);
  const stage: LockfileHandle["stage"] = (request) => store.stage(request, { base: workspace, environment, signal });
  const commit: LockfileHandle["commit"] = (staged, packages) => {
    const next = packages && { ...lock, packages };
    if (scope === "project") checkNoLinks(workspace, path);
    store.commit(path, staged, next);
    if (scope !== "project") return;
    // Adding a package must not implicitly trust the packages that were already in an untrusted lockfile.
    if (trusted || !next)
      recordTrust(pathsOf(invocation, workspace), { name: PROJECT_LOCK, text: next ? serializeLock(next) : text });
    else warn(`${PROJECT_LOCK} is not trusted, so it is not used. To review it and get its packages: qi install`);
  };
  return { scope, lock, trusted, store, stage, commit };
}

function readLockfile(
  invocation: Invocation<InstallFlags>,
  scope: Scope,
): Pick<LockfileHandle, "lock" | "trusted"> & { path: string; text: string } {
  const workspace = resolveWorkspace(invocation);
  const path = scope === "user" ? userLockPath(invocation.home) : join(workspace, PROJECT_LOCK);
  const text = existsSync(path) ? readText(path) : "";
  const lock = text ? parseLock(text, path) : readLock(path);
  const trusted =
    scope === "user" ||
    Object.keys(lock.packages).length === 0 ||
    isTrusted(pathsOf(invocation, workspace), PROJECT_LOCK, text);
  return { path, text, lock, trusted };
}

/** Returns the scopes that a command applies to. Given an id, it returns only the scopes that contain that package. */
function chooseScopes(invocation: Invocation<InstallFlags>, id?: string): Scope[] {
  const { scope: requestedScope } = invocation.flags;
  const candidates: Scope[] = requestedScope ? [requestedScope] : ["user", "project"];
  const scopes = candidates.filter((scope) => !id || Object.hasOwn(readLockfile(invocation, scope).lock.packages, id));
  if (scopes.length === 0) throw new Refusal(`There is no package ${id}. To see them: qi install list`);
  return scopes;
}

/** Returns a package's source without its version or commit. */
function toUnversionedSource({ type, specifier }: PackageRequest): string {
  if (type === "npm") return `npm:${specifier.replace(/(?<=.)@.*/, "")}`;
  if (type === "git") return `git:${specifier.replace(/#.*/, "")}`;
  return `${type}:${specifier}`;
}

function showReports({ flags }: Invocation<InstallFlags>, reports: PackageReport[]): undefined {
  if (flags.json) return print(json(reports));
  if (reports.length === 0)
    return print("No packages. To add one: qi install npm:NAME@VERSION, git:URL#COMMIT or local:PATH");
  const rows = reports.map(({ id, version, scope, status, source }) => [
    id,
    version,
    scope,
    status,
    `${source.type}:${source.resolved}`,
  ]);
  print(formatTable([["PACKAGE", "VERSION", "SCOPE", "STATUS", "SOURCE"], ...rows]));
  const added = reports.flatMap(({ resources = [], status }) => (status === "unchanged" ? [] : resources));
  const kinds = new Set(added.map(({ kind }) => kind));
  for (const kind of kinds) {
    const ids = added.filter((each) => each.kind === kind).map(({ id }) => id);
    print(oneLine(`${kind}: ${ids.join(", ")}`, 600));
  }
  if (kinds.has("mcp")) print("To look at a server's tools and allow them: qi mcp bind SERVER");
}
