// Locates, creates and validates Qi's private directories: the home, and the directory of its sockets.

import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, isProgrammingError, messageOf, Refusal } from "../../proto/sys/errors.ts";
import { expandHome, socketDirectory, statePath } from "../../proto/sys/paths.ts";

/** The content of layout.json, which marks a directory as Qi's home and gives its format version. */
const LAYOUT = { product: "qi", version: 1 };
/** A directory that has one of these and no layout.json belongs to another program. */
const RESERVED_NAMES = ["state", "projects", "sessions"];
const ADVICE = "It was left as it is. Set QI_HOME to another directory.";

export type Environment = Readonly<Record<string, string | undefined>>;

/**
 * Returns the real path of Qi's home, which may be a link. Every guard compares real paths with it, and the socket
 * directory is derived from it, so every spelling must give the same path.
 */
export function locateHome(environment: Environment): string {
  return resolveLinks(resolve(expandHome(environment.QI_HOME || "~/.qi", environment)));
}

/** Resolves the links in as much of the path as exists. */
function resolveLinks(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(resolveLinks(dirname(path)), basename(path));
}

/** Initialises a new home, or checks that an existing one is Qi's and not from a newer version. */
export function prepareHome(home: string): void {
  const stats = lstatSync(home, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) {
    throw new Refusal(
      `QI_HOME (${home}) is a link to ${readlinkSync(home)}, which does not exist. Make that directory, or remove the link.`,
    );
  }
  if (home === "/" || (stats && !stats.isDirectory())) {
    throw new Refusal(`QI_HOME (${home}) must be a directory of its own: not a file or the root. ${ADVICE}`);
  }
  try {
    // The directory is listed before layout.json is checked. In the other order, a home that another client creates in
    // between would be mistaken for another program's.
    const entries = stats ? readdirSync(home) : [];
    const layoutFile = join(home, "layout.json");
    if (existsSync(layoutFile)) {
      checkLayout(layoutFile);
    } else if (entries.some((name) => RESERVED_NAMES.includes(name))) {
      throw new Refusal(`${home} was laid out by another program. ${ADVICE}`);
    } else {
      createHome(home, layoutFile);
    }
    mkdirSync(statePath(home, "logs"), { recursive: true, mode: 0o700 });
  } catch (error) {
    if (!codeOf(error) || isProgrammingError(error)) throw error;
    throw new Refusal(`QI_HOME cannot be used: ${messageOf(error)}. Set it to a directory that you own.`);
  }
}

function createHome(home: string, layoutFile: string): void {
  mkdirSync(home, { recursive: true });
  chmodSync(home, 0o700);
  // Several clients may do this at once, so each writes a file of its own and renames it.
  const temporary = `${layoutFile}.${process.pid}`;
  writeFileSync(temporary, `${JSON.stringify(LAYOUT)}\n`, { flush: true });
  renameSync(temporary, layoutFile);
}

function checkLayout(path: string): void {
  let layout: Partial<typeof LAYOUT> | null;
  try {
    layout = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw new Refusal(`${path} cannot be read: ${messageOf(error)}. ${ADVICE}`);
  }
  if (Number(layout?.version) > LAYOUT.version) {
    throw new Refusal(`${path} has version ${layout?.version}, from a newer Qi; upgrade to use it. ${ADVICE}`);
  }
  if (layout?.product !== LAYOUT.product)
    throw new Refusal(`${dirname(path)} was laid out by another program. ${ADVICE}`);
}

/**
 * The directory has a predictable name in /tmp, so another user could create it first. It must be private to this user.
 */
export function checkSocketDirectory(home: string): void {
  const directory = socketDirectory(home);
  const stats = lstatSync(directory, { throwIfNoEntry: false });
  if (!stats) return;
  const isPrivate = stats.isDirectory() && stats.uid === process.getuid?.() && (stats.mode & 0o077) === 0;
  if (!isPrivate) {
    throw new Refusal(`${directory} is not a directory that only you can enter. Remove it, or use another QI_HOME.`);
  }
}

/** Creates the directory if there is none, checks it, and returns its path. */
export function ensureSocketDirectory(home: string): string {
  mkdirSync(socketDirectory(home), { recursive: true, mode: 0o700 });
  checkSocketDirectory(home);
  return socketDirectory(home);
}
