// Hints about paths that a command could not write, or could not find although they exist on the host. The patterns
// match the error messages of common tools. `scope.origin` is the workspace's path as commands see it.

import { dirname, resolve } from "node:path";
import { hasMounts } from "../../../proto/domain/sandboxes.ts";
import { isWithin, privateDirectories } from "../../../proto/sys/paths.ts";
import { platform } from "../../../proto/sys/platform.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { narrowestMount } from "../../files/outside-workspace.ts";
import { rebasePath, tryLstat } from "../../files/path-info.ts";
import { homesOf, pathRulesOf } from "../../files/sensitive.ts";
import { isSandboxPrivate, isSystemPath, isTooBroadToMount } from "../../files/system-paths.ts";
import { listPathInstalls } from "../../files/toolchains/path-dependencies.ts";
import { isShownIn } from "../layout.ts";
import { revealFlag } from "../masks.ts";
import { followLinks } from "../view/links.ts";
import { expandHome } from "../view/named-paths.ts";
import { isLayered } from "../view/view.ts";
import { DENIED, type Hint, READ_ONLY, type Symptoms, WITHOUT_SANDBOX_FLAG } from "./hint.ts";
import { masksNamedIn } from "./secrets.ts";

const MISSING =
  /no such file|\bENOENT\b|not found|(cannot|can't|could not|couldn't|unable to|failed to) (find|open|read|load|access|stat|connect|get)|does ?n.t (exist|appear)|nonexistent|FileNotFound|NoSuchFile/i;
const NO_MODULE = /cannot find (module|package)|no module named|(failed to|could not|can.t) resolve/i;
const CREATING = /cannot (touch|create)|nonexistent|^(ba)?sh: .*: No such file/i;
const CONTROL_FILE = /\.git\/(\S*\/)?(config|hooks)|\.qi\b/;
const QUOTED_OR_WORD = /["'`‘]([^"'`‘’]*\/[^"'`‘’]*)["'`’]|[^\s"'`‘’;&|<>()[\]=,]+/g;
const MAX_PATHS_TO_CHECK = 200;

export function writingHints(symptoms: Symptoms): Hint[] {
  const { failureLines, sandbox, scope } = symptoms;
  // An error about a hidden file gets its hint from `maskHints`.
  const errorLines = failureLines
    .filter((line) => READ_ONLY.test(line) || DENIED.test(line))
    .filter((line) => masksNamedIn(line, symptoms).every(({ stripped }) => stripped));
  const isAboutWriting = (line: string): boolean =>
    READ_ONLY.test(line) || (platform.localSandbox === "seatbelt" && DENIED.test(line));
  const errorLine = errorLines.find(isAboutWriting);
  if (!errorLine) return errorLines.some((line) => DENIED.test(line)) ? ownerHints(symptoms) : [];
  if (CONTROL_FILE.test(errorLine) && sandbox.writable) {
    const text =
      "git's config and hooks, and .qi, are read-only, whatever is granted. This has to run outside the sandbox";
    return [{ text, flag: WITHOUT_SANDBOX_FLAG }];
  }
  const path = pathsNamedIn(withSubject(errorLine, failureLines), symptoms).findLast(
    (each) => !isWithin(scope.origin, each),
  );
  if (path && /^(\/private)?(\/var)?\/tmp\/[^/]*$/.test(path) && !hasMounts(sandbox.kind))
    return [{ text: "/tmp cannot be written here. Use $TMPDIR" }];
  const namesUsersFiles = scope.workspace !== scope.origin && errorLine.includes(scope.origin);
  if (namesUsersFiles && !hasMounts(sandbox.kind))
    return [{ text: "commands work in a copy of the workspace, which has another path. Use a relative path" }];
  const isCoveredByWriteGrant =
    path === undefined || scope.policy?.writable.some((directory) => isWithin(directory, path));
  if (!sandbox.writable && (isCoveredByWriteGrant || path.includes("/.git/"))) {
    return [{ text: "the workspace is read-only", flag: "--allow write" }];
  }
  // The parents of protected files are mount points, so moving or removing one fails with EBUSY.
  if (/busy/i.test(errorLine)) {
    return [{ text: "a directory that holds a sensitive or protected file cannot be moved or removed" }];
  }
  return [path === undefined ? describeWritablePlaces(symptoms) : explainUnwritablePath(path, errorLine, symptoms)];
}

/** Cargo and other Rust programs name the path three lines earlier, above an empty line and "Caused by:". */
function withSubject(errorLine: string, lines: readonly string[]): string {
  const index = lines.indexOf(errorLine);
  return lines[index - 1] === "Caused by:" ? `${lines[index - 3] ?? ""} ${errorLine}` : errorLine;
}

function describeWritablePlaces({ scope, sandbox }: Symptoms): Hint {
  const tmp = hasMounts(sandbox.kind) ? "/tmp" : "$TMPDIR";
  const denied = scope.policy?.denyWrite ?? [];
  const protectedToo = denied.length > 0 ? `; the policy also protects ${denied.join(", ")}` : "";
  return {
    text: `outside ${scope.origin}, only ${tmp} and toolchains' caches can be written, and what the user lists in paths.writable${protectedToo}`,
  };
}

function explainUnwritablePath(path: string, errorLine: string, symptoms: Symptoms): Hint {
  const { layout, layerProblem } = symptoms.outcome;
  const entry = layout.view?.entryAt(path);
  const cause = hasMounts(symptoms.sandbox.kind) ? layerProblem : "this sandbox has no mounts";
  if (entry && isLayered(entry) && cause) {
    const text = `${entry.path} is read-only, since it has no private layer here: ${cause}`;
    return writableHint(text, entry.path, symptoms);
  }
  const isDirectory = tryLstat(path)?.isDirectory() || /mkdir|directory '|directory ‘/i.test(errorLine);
  const directory = isDirectory ? path : dirname(path);
  return writableHint(`${path} is outside the workspace, and is not in paths.writable`, directory, symptoms);
}

export function hiddenPathHints(symptoms: Symptoms): Hint[] {
  const { failureLines, commandLine, failed, sandbox, scope } = symptoms;
  // Without mounts, a hidden path is denied and not absent.
  const isDenial = (line: string): boolean => !hasMounts(sandbox.kind) && DENIED.test(line);
  const errorLines = failureLines.filter((each) => MISSING.test(each) || isDenial(each));
  if (errorLines.length === 0) return [];
  const named = [...errorLines, ...(failed ? [commandLine] : [])].flatMap((text) => pathsNamedIn(text, symptoms));
  const isInSessionsTmp = (path: string): boolean =>
    path !== "/tmp" && isWithin("/tmp", path) && tryLstat(rebasePath(path, "/tmp", symptoms.outcome.tmp)) !== undefined;
  if (!hasMounts(sandbox.kind) && named.slice(0, MAX_PATHS_TO_CHECK).some(isInSessionsTmp))
    return [{ text: "what file tools call /tmp is $TMPDIR for commands" }];
  const creates = errorLines.some((each) => CREATING.test(each));
  const hidden = [...new Set(named)].slice(0, MAX_PATHS_TO_CHECK).filter((path) => isHidden(path, symptoms));
  return hidden.flatMap((path): Hint[] => {
    const stats = tryLstat(path);
    if (stats?.isSocket()) {
      return [{ text: `${path} is a socket outside the sandbox`, flag: `--allow-socket ${quote(path)}` }];
    }
    const text = `${path} is outside what the sandbox shows`;
    // A push has to write to the remote, so showing it read-only would not help.
    if (stats?.isDirectory() && /\bgit push\b/.test(commandLine)) return [{ text, flag: WITHOUT_SANDBOX_FLAG }];
    if (stats && pathRulesOf(scope).withheld(path)) {
      return [{ text: `${text}, and may hold secrets`, flag: revealFlag(path, scope.origin) }];
    }
    const mount = stats && narrowestMount(path, scope);
    if (mount) return [{ text, flag: `--add-dir ${quote(mount)}` }];
    const parent = dirname(path);
    const wouldBeNew = !stats && creates && tryLstat(parent)?.isDirectory() && isHidden(parent, symptoms);
    return wouldBeNew ? [writableHint(`${parent} is outside what the sandbox shows`, parent, symptoms)] : [];
  });
}

/** Handles packages that are installed from a local path. Errors name the package and not its hidden directory. */
export function linkedPackageHints(symptoms: Symptoms): Hint[] {
  const errorLines = symptoms.failureLines.filter((line) => NO_MODULE.test(line));
  if (errorLines.length === 0) return [];
  const isReportedMissing = (name: string): boolean =>
    errorLines.some((line) => line.replaceAll("_", "-").includes(name.replaceAll("_", "-")));
  return listPathInstalls(symptoms.scope.origin)
    .filter(({ name, path }) => isReportedMissing(name) && isHidden(path, symptoms))
    .map(({ name, path }) => ({
      text: `${name} is installed from ${path}, which is outside what the sandbox shows`,
      flag: `--add-dir ${quote(path)}`,
    }));
}

/** Root has none of its privileges in a sandbox, so it cannot write in another user's directory. */
function ownerHints({ scope, sandbox }: Symptoms): Hint[] {
  const owner = tryLstat(scope.workspace)?.uid;
  if (process.getuid?.() !== 0 || !owner || !sandbox.writable) return [];
  const text = `the workspace belongs to user ${owner}, and root has no privileges in the sandbox. Run qi as that user, or run this outside the sandbox`;
  return [{ text, flag: WITHOUT_SANDBOX_FLAG }];
}

/**
 * Suggests --writable-dir, unless the directory is too broad to be granted, such as a home or a top-level directory.
 */
function writableHint(text: string, directory: string, { scope, sandbox }: Symptoms): Hint {
  if (directory === "/var/tmp") return { text: `${text}. Use /tmp` };
  const isWide =
    isTooBroadToMount(directory, [scope.home, ...homesOf(scope.environment)]) || /^\/[^/]*$/.test(directory);
  if (isWide) return { text, flag: WITHOUT_SANDBOX_FLAG };
  return { text, flag: `${sandbox.writable ? "" : "--allow write "}--writable-dir ${quote(directory)}` };
}

/** Whether the path is absent inside the sandbox: it is neither shown from the host nor one of the sandbox's own. */
function isHidden(path: string, { outcome: { layout, tmp }, scope, sandbox }: Symptoms): boolean {
  const isPrivateToQi = privateDirectories(scope.home).some((directory) => isWithin(directory, path));
  if (isPrivateToQi || isSandboxPrivate(path) || isShownIn(layout, path)) return false;
  // An image has system directories of its own.
  if (sandbox.kind === "docker" && isSystemPath(path)) return false;
  if (isWithin("/tmp", path) && tryLstat(rebasePath(path, "/tmp", tmp))) return false;
  const mounted = [
    ...layout.trees.map(({ target }) => target),
    ...(layout.view?.entries ?? []).map((entry) => entry.path),
  ];
  return !mounted.some((target) => isWithin(path, target));
}

/** Extracts the paths from a text, and resolves their symlinks on the host. */
function pathsNamedIn(text: string, { scope }: Symptoms): string[] {
  const [home = "/"] = homesOf(scope.environment);
  // An error message may start with the reporting program's own path, which is not the path in question.
  const withoutProgram = text.replace(/^\/\S+: (?=.*\/)/, "");
  const withoutLineNumber = (word: string): string => word.replace(/(:\d+)*[:.]*$/, "");
  const words = [...withoutProgram.matchAll(QUOTED_OR_WORD)]
    .map(([word, quoted]) => quoted ?? withoutLineNumber(word))
    .map((word) => expandHome(word.replace(/^(file|unix):\/\//, ""), home))
    .filter((word) => word.includes("/") && !word.includes("://"));
  return words.map((word) => {
    const { real } = followLinks(rebasePath(resolve(scope.origin, word), scope.origin, scope.workspace));
    return rebasePath(real, scope.workspace, scope.origin);
  });
}
