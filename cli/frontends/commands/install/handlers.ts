// qi install: adding, listing, updating and removing packages.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { checkNoLinks } from "../../../settings/extensions/links.ts";
import { PROJECT_LOCK, type Scope } from "../../../settings/extensions/places.ts";
import { readText } from "../../../settings/file.ts";
import { pathsOf, workspaceOf } from "../../../settings/flags.ts";
import { type Lock, lockText, parseLock, readLock, storePath, userLock } from "../../../settings/packages/lock.ts";
import { type PackageRequest, parseSource } from "../../../settings/packages/sources.ts";
import { PackageStore, type StagedPackage } from "../../../settings/packages/store.ts";
import { isTrusted, recordTrust } from "../../../settings/trust.ts";
import { prepareHome } from "../../../supervisor/home.ts";
import { json, oneLine, revealHidden, table } from "../../../view/text.ts";
import { confirm, EXIT, type Invocation, print, warn, withStopSignals } from "../invocation.ts";

type Entry = Lock["packages"][string];
type Report = Entry & { id: string; scope: Scope; status: string; resources?: { kind: string; id: string }[] };

/** One lock, with the store open. */
interface OpenLock {
  scope: Scope;
  lock: Lock;
  trusted: boolean;
  store: PackageStore;
  stage(wanted: PackageRequest): Promise<StagedPackage>;
  /** Without `packages` the lock stays as it is, and is trusted from now on. */
  commit(staged: StagedPackage[], packages?: Lock["packages"]): void;
}

interface InstallFlags {
  scope?: Scope;
  yes?: boolean;
}

export function installCommand(invocation: Invocation<InstallFlags>, text?: string): Promise<number> {
  if (text === undefined)
    return withLocks(invocation, scopesOf(invocation), (openLock) => restore(invocation, openLock));
  const scope = invocation.flags.scope === "project" ? "project" : "user";
  const wanted = parseSource(text, scope === "project" ? workspaceOf(invocation) : undefined);
  if (scope === "project" && wanted.specifier.startsWith(".."))
    warn(`The lock will name ${wanted.specifier}, outside the project, where a teammate may not have it.`);
  return withLocks(invocation, [scope], async (openLock) => {
    const staged = await openLock.stage(wanted);
    const { id } = staged.manifest;
    const [old] = Object.entries(openLock.lock.packages).flatMap(([name, entry]) => (name === id ? entry.source : []));
    if (old && originOf(old) !== originOf(wanted))
      throw new Refusal(
        `A package ${id} is already installed from ${originOf(old)}. To replace it, first: qi install remove ${id}`,
      );
    return publish(openLock, [staged], "installed");
  });
}

export function updateCommand(invocation: Invocation<InstallFlags>, id?: string): Promise<number> {
  return withLocks(invocation, scopesOf(invocation, id), async (openLock) => {
    const chosen = Object.entries(openLock.lock.packages).filter(([name]) => name === (id ?? name));
    if (chosen.length > 0 && !openLock.trusted)
      throw new Refusal(`${PROJECT_LOCK} is not trusted. To review it and get its packages: qi install`);
    const staged: StagedPackage[] = [];
    for (const [name, { source }] of chosen) {
      // Trust showed only where it was found.
      if (originOf(source) !== originOf({ ...source, specifier: source.resolved }))
        throw new Refusal(`The lock has two sources for ${name}. Remove it, and install it anew.`);
      const next = await openLock.stage({ type: source.type, specifier: source.specifier });
      if (next.manifest.id !== name)
        throw new Refusal(
          `${originOf(source)} now holds ${next.manifest.id}, not ${name}. Remove it, and install it anew.`,
        );
      staged.push(next);
    }
    return staged.length > 0 ? publish(openLock, staged, "updated") : [];
  });
}

export function removeCommand(invocation: Invocation<InstallFlags>, id: string): Promise<number> {
  const scopes = scopesOf(invocation, id);
  if (scopes.length > 1)
    throw new Refusal(`Both you and this project have ${id}. Say which with --scope user or --scope project.`);
  return withLocks(invocation, scopes, async ({ lock, scope, commit }) => {
    const { [id]: entry, ...rest } = lock.packages;
    commit([], rest);
    return entry ? [{ id, scope, ...entry, status: "removed" }] : [];
  });
}

export async function listPackagesCommand(invocation: Invocation<InstallFlags>): Promise<undefined> {
  const reports = scopesOf(invocation).flatMap((scope) => {
    const { lock, trusted } = open(invocation, scope);
    return Object.entries(lock.packages).map(([id, entry]) => {
      const status = !trusted
        ? "not trusted"
        : existsSync(storePath(invocation.home, entry.source.digest))
          ? "installed"
          : "missing";
      return { id, scope, ...entry, status };
    });
  });
  return show(invocation, reports);
}

/** Gets exactly what a lock names. */
async function restore(
  invocation: Invocation<InstallFlags>,
  { lock, scope, trusted, store, stage, commit }: OpenLock,
): Promise<Report[]> {
  const entries = Object.entries(lock.packages);
  if (entries.length === 0) return [];
  const sources = entries.map(
    ([id, { source }]) => `  ${revealHidden(json(`${id} ${source.type}:${source.resolved}`))}`,
  );
  if (
    !trusted &&
    !(await confirm(invocation, [`${PROJECT_LOCK} names:`, ...sources, "Trust it, and fetch these?"].join("\n")))
  )
    throw new Refusal("Nothing was installed for this project.");
  const staged: StagedPackage[] = [];
  const reports: Report[] = [];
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

function publish({ lock, scope, commit }: OpenLock, staged: StagedPackage[], verb: string): Report[] {
  const entries = staged.map(({ manifest: { id, version }, source }): [string, Entry] => [id, { version, source }]);
  commit(staged, { ...lock.packages, ...Object.fromEntries(entries) });
  return staged.map(({ manifest: { id, version, resources }, source }) => {
    const status = lock.packages[id]?.source?.digest === source.digest ? "unchanged" : verb;
    return { id, scope, version, source, status, resources: resources.map(({ kind, id }) => ({ kind, id })) };
  });
}

function withLocks(
  invocation: Invocation<InstallFlags>,
  scopes: Scope[],
  work: (openLock: OpenLock) => Promise<Report[]>,
): Promise<number> {
  const { home, environment } = invocation;
  const workspace = workspaceOf(invocation);
  prepareHome(home);
  return withStopSignals(async (signal) => {
    const store = new PackageStore(home);
    const reports: Report[] = [];
    try {
      for (const scope of scopes) {
        const { path, text, lock, trusted } = open(invocation, scope);
        const commit: OpenLock["commit"] = (staged, packages) => {
          const next = packages && { ...lock, packages };
          if (scope === "project") checkNoLinks(workspace, path);
          store.commit(path, staged, next);
          // Adding a package of one's own is no trust in those that were there.
          if (scope === "project" && (trusted || !next))
            recordTrust(pathsOf(invocation, workspace), { name: PROJECT_LOCK, text: next ? lockText(next) : text });
          else if (scope === "project")
            warn(`${PROJECT_LOCK} is not trusted, so it is not used. To review it and get its packages: qi install`);
        };
        const stage: OpenLock["stage"] = (wanted) => store.stage(wanted, { base: workspace, environment, signal });
        reports.push(...(await work({ scope, lock, trusted, store, stage, commit })));
      }
      store.sweep();
    } finally {
      store.close();
    }
    show(invocation, reports);
    return EXIT.completed;
  });
}

function open(
  invocation: Invocation<InstallFlags>,
  scope: Scope,
): Pick<OpenLock, "lock" | "trusted"> & { path: string; text: string } {
  const workspace = workspaceOf(invocation);
  const path = scope === "user" ? userLock(invocation.home) : join(workspace, PROJECT_LOCK);
  const text = existsSync(path) ? readText(path) : "";
  const lock = text ? parseLock(text, path) : readLock(path);
  const trusted =
    scope === "user" ||
    Object.keys(lock.packages).length === 0 ||
    isTrusted(pathsOf(invocation, workspace), PROJECT_LOCK, text);
  return { path, text, lock, trusted };
}

/** With an id, only those that have it. */
function scopesOf(invocation: Invocation<InstallFlags>, id?: string): Scope[] {
  const scopes = (["user", "project"] as const).filter(
    (scope) =>
      scope === (invocation.flags.scope ?? scope) && (!id || Object.hasOwn(open(invocation, scope).lock.packages, id)),
  );
  if (scopes.length === 0) throw new Refusal(`There is no package ${id}. To see them: qi install list`);
  return scopes;
}

/** Without its version. */
function originOf({ type, specifier }: PackageRequest): string {
  return `${type}:${type === "npm" ? specifier.replace(/(?<=.)@.*/, "") : type === "git" ? specifier.replace(/#.*/, "") : specifier}`;
}

function show({ flags }: Invocation<InstallFlags>, reports: Report[]): undefined {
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
  print(table([["PACKAGE", "VERSION", "SCOPE", "STATUS", "SOURCE"], ...rows]));
  const added = reports.flatMap(({ resources = [], status }) => (status === "unchanged" ? [] : resources));
  for (const kind of new Set(added.map((each) => each.kind)))
    print(oneLine(`${kind}: ${added.flatMap((each) => (each.kind === kind ? each.id : [])).join(", ")}`, 600));
  return added.some(({ kind }) => kind === "mcp")
    ? print("To look at a server's tools and allow them: qi mcp bind SERVER")
    : undefined;
}
