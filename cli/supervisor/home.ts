// Qi's private places: the home, and the directory of its sockets.
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, messageOf, Refusal } from "../../proto/sys/errors.ts";
import { socketDirectory, statePath } from "../../proto/sys/paths.ts";

const LAYOUT = { product: "qi", version: 1 };
const ADVICE = "It was left as it is. Set QI_HOME to another directory.";

export type Environment = Readonly<Record<string, string | undefined>>;

export function expandHome(path: string, { HOME }: Environment): string {
  return path.replace(/^~(?=\/|$)/, () => HOME ?? homedir());
}

/** One home has one name, however it is spelled, because its sockets are found by that name. */
export function locateHome(environment: Environment): string {
  const real = (path: string): string =>
    existsSync(path) ? realpathSync(path) : join(real(dirname(path)), basename(path));
  const home = resolve(expandHome(environment.QI_HOME || "~/.qi", environment));
  return join(real(dirname(home)), basename(home));
}

/** Lays out a new home, or checks that an existing one is Qi's and not from a newer Qi. */
export function prepareHome(home: string): void {
  const stats = lstatSync(home, { throwIfNoEntry: false });
  if (home === "/" || (stats && !stats.isDirectory())) {
    throw new Refusal(`QI_HOME (${home}) must be a directory of its own: not a link, a file or the root. ${ADVICE}`);
  }
  try {
    const entries = stats ? readdirSync(home) : [];
    const layout = join(home, "layout.json");
    if (existsSync(layout)) checkLayout(layout);
    else if (entries.some((name) => ["state", "projects", "sessions"].includes(name))) {
      throw new Refusal(`${home} was laid out by another program. ${ADVICE}`);
    } else {
      mkdirSync(home, { recursive: true });
      chmodSync(home, 0o700);
      writeFileSync(`${layout}.${process.pid}`, `${JSON.stringify(LAYOUT)}\n`, { flush: true });
      renameSync(`${layout}.${process.pid}`, layout);
    }
    mkdirSync(statePath(home, "logs"), { recursive: true, mode: 0o700 });
  } catch (error) {
    throw codeOf(error)
      ? new Refusal(`QI_HOME cannot be used: ${messageOf(error)}. Set it to a directory that you own.`)
      : error;
  }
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

/** Its name can be guessed and its parent is everyone's, so it counts only if it is this user's alone. */
export function checkSocketDirectory(home: string): void {
  const directory = socketDirectory(home);
  const stats = lstatSync(directory, { throwIfNoEntry: false });
  if (stats && (!stats.isDirectory() || stats.uid !== process.getuid?.() || stats.mode & 0o077)) {
    throw new Refusal(`${directory} is not a directory that only you can enter. Remove it, or use another QI_HOME.`);
  }
}

export function claimSocketDirectory(home: string): string {
  mkdirSync(socketDirectory(home), { recursive: true, mode: 0o700 });
  checkSocketDirectory(home);
  return socketDirectory(home);
}
