// When the sandbox seems to be why a command failed, which grant would help.
import { basename, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/runtime/paths.ts";
import { quote } from "../../proto/runtime/shell.ts";
import type { Cover } from "./covers.ts";
import type { Outcome } from "./instance.ts";

export interface Hint {
  text: string;
  /** Absent where no flag is known to help. */
  flag?: string;
}

const READ_ONLY =
  /: read-only file system|\] read-only file system|\bEROFS\b|readonly database|resource busy|\bEBUSY\b/i;
const DENIED = /permission denied|operation not permitted|\bEACCES\b/i;
const OFFLINE =
  /network is unreachable|connect ENETUNREACH|getaddrinfo (EAI_AGAIN|ENOTFOUND)|(not|n't) resolve host|failure in name resolution|name or service not known|bad address '|dial (tcp|udp).*lookup|UnknownHostException/i;
const REFUSED = /connection refused|ECONNREFUSED|(failed to|couldn.t|could not) connect/i;
const CONTROLS = /\.git\/(\S*\/)?(config|hooks)|\.qi\b/;
/** A pipe or a list hides a failure, and git goes on past a file that it cannot replace. */
const HIDES_FAILURE = /[|;\n]|\bgit\b/;
const KILLED = 137;
const MAX_HINTS = 4;

export function hintsFor(outcome: Outcome, line: string, output: string, sandbox: Sandbox, scope: Scope): Hint[] {
  if (sandbox.kind === "host") return [];
  const exitCode = outcome.how === "exited" ? outcome.exitCode : undefined;
  const failed = exitCode !== 0 && outcome.how !== "cancelled";
  const lines = failed || HIDES_FAILURE.test(line) ? output.split("\n") : [];
  const complaints = lines.filter((each) => READ_ONLY.test(each) || DENIED.test(each));
  const about = (text: string): Cover[] =>
    outcome.covers.filter((cover) => (cover.flag || cover.locked) && mentions(text, cover.target, scope));
  const shown = outcome.covers.filter(({ flag }) => flag && `${output}\n`.includes(`with ${flag}\n`));
  const met = new Set([...shown, ...about([...complaints, failed ? line : ""].join("\n"))]);
  const hints = [
    ...outcome.refusedHosts.map((host) => ({
      text: `${host} is not on the allow-list`,
      flag: `--allow-domain ${quote(host)}`,
    })),
    ...connecting(lines, failed, sandbox, scope),
    ...writing(
      complaints.find((each) => isAboutWriting(each) && about(each).length === 0),
      sandbox,
      scope,
    ),
    ...[...met].map(({ target, flag }) => ({
      text: `${shownPath(target, scope)} ${flag ? "may hold secrets, so it is hidden and cannot be changed" : "is closed to commands"}`,
      flag,
    })),
  ];
  if (sandbox.kind === "docker" && exitCode === KILLED)
    hints.push({ text: `it may have passed sandbox.memory_mib, which is ${scope.policy?.container?.memoryMib}` });
  return hints.slice(0, MAX_HINTS);
}

export function tell({ text, flag }: Hint): string {
  return `[sandbox: ${text}${flag ? `. Only the user can allow it, with ${flag}` : ""}]`;
}

function shownPath(target: string, { origin }: Scope): string {
  return isWithin(origin, target) ? relative(origin, target) : target;
}

/** As a path of its own: not inside a longer one, nor as a property such as `meta.env`. */
function mentions(text: string, target: string, scope: Scope): boolean {
  const { HOME = "/" } = scope.environment;
  const names = [target, shownPath(target, scope), ...(isWithin(HOME, target) ? [`~/${relative(HOME, target)}`] : [])];
  if (!text.includes(basename(target))) return false;
  const words = text.split(/[\s'"‘’`:;|&<>()=,]+/).map((word) => word.replace(/^\.\//, ""));
  return words.some((word) => names.some((name) => isWithin(name, word)));
}

function isAboutWriting(complaint: string): boolean {
  return READ_ONLY.test(complaint) || (process.platform === "darwin" && DENIED.test(complaint));
}

function writing(complaint: string | undefined, { writable }: Sandbox, { origin, policy }: Scope): Hint[] {
  if (!complaint) return [];
  if (CONTROLS.test(complaint))
    return [{ text: "git's config and hooks, and .qi, are read-only, whatever is granted" }];
  const absolute = /(^|[\s'"‘])\//.test(complaint) && !complaint.includes(origin);
  if (!writable && !absolute) return [{ text: "the workspace is read-only", flag: "--allow write" }];
  if (/busy/i.test(complaint))
    return [{ text: "a directory that holds a sensitive or protected file cannot be moved or removed" }];
  const listed =
    policy?.denyWrite.length && !absolute ? `; the policy also protects ${policy.denyWrite.join(", ")}` : "";
  return [{ text: `outside ${origin}, only /tmp can be written, and what the user lists in paths.writable${listed}` }];
}

function connecting(lines: string[], failed: boolean, { network }: Sandbox, { policy }: Scope): Hint[] {
  const offline = lines.some((line) => OFFLINE.test(line));
  if (network)
    return policy?.hosts && offline ? [{ text: "only programs that honour HTTPS_PROXY can reach the allow-list" }] : [];
  if (offline) return [{ text: "there is no network", flag: "--allow network" }];
  const refused = failed && lines.some((line) => REFUSED.test(line));
  return refused
    ? [{ text: "localhost is the sandbox's own; if that server runs outside it, reaching it needs --allow network" }]
    : [];
}
