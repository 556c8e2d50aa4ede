// When the sandbox seems to be why a command failed, which grant would help.
import { basename } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { quote } from "../../proto/runtime/shell.ts";
import { WITHHELD } from "./covers.ts";
import type { Outcome } from "./instance.ts";

export interface Hint {
  text: string;
  /** Absent where no flag would help. */
  flag?: string;
}

const READ_ONLY = /read-only file system|EROFS|readonly database|resource busy|EBUSY|operation not permitted/i;
const OFFLINE =
  /network is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|resolve host|name resolution|name or service not known|bad address|no such host|dial (tcp|udp)|UnknownHost/i;
const REFUSED = /connection refused|ECONNREFUSED|(failed to|couldn.t|could not) connect/i;
const CONTROLS = /\.git\/(config|hooks)|\.qi\b/;
const KILLED = 137;
const MAX_HINTS = 4;

export function hintsFor(outcome: Outcome, line: string, output: string, sandbox: Sandbox, scope: Scope): Hint[] {
  if (sandbox.kind === "host") return [];
  const failed = outcome.how === "timedOut" || (outcome.how === "exited" && outcome.exitCode !== 0);
  const hints: Hint[] = outcome.refusedHosts.map((host) => ({
    text: `${host} is not on the allow-list`,
    flag: `--allow-domain ${quote(host)}`,
  }));
  const said = `${line}\n${output}`;
  for (const { target, flag } of outcome.covers) {
    const met =
      flag &&
      (output.includes(WITHHELD)
        ? output.includes(`${flag}\n`) || output.endsWith(flag)
        : failed && mentions(said, target));
    if (met) hints.push({ text: `${basename(target)} may hold secrets, and is hidden`, flag });
  }
  if (failed && hints.length === 0)
    hints.push(...writing(output, sandbox, scope), ...connecting(output, sandbox, scope));
  if (failed && sandbox.kind === "docker" && outcome.how === "exited" && outcome.exitCode === KILLED)
    hints.push({ text: `it may have passed sandbox.memory_mib, which is ${scope.policy?.container?.memoryMib}` });
  return hints.slice(0, MAX_HINTS);
}

export function tell({ text, flag }: Hint): string {
  return `[sandbox: ${text}${flag ? `. Only the user can allow it, with ${flag}` : ""}]`;
}

/** As a file, and not as a property such as `meta.env`. */
function mentions(text: string, target: string): boolean {
  const name = basename(target);
  return text
    .split(name)
    .some(
      (before, index, all) => index < all.length - 1 && !/\w$/.test(before) && !/^[\w.]\w/.test(all[index + 1] ?? ""),
    );
}

function writing(output: string, { writable }: Sandbox, { origin, policy }: Scope): Hint[] {
  const complaint = output
    .split("\n")
    .find((line) => READ_ONLY.test(line) && (process.platform === "darwin" || !/not permitted/i.test(line)));
  if (!complaint) return [];
  if (CONTROLS.test(complaint)) return [{ text: ".git/config, .git/hooks and .qi are read-only, whatever is granted" }];
  if (/(^|[\s'"‘])\//.test(complaint) && !complaint.includes(origin))
    return [{ text: "only the workspace and /tmp can be written, and what the user lists in paths.writable" }];
  if (!writable) return [{ text: "the workspace is read-only", flag: "--allow write" }];
  const listed = policy?.denyWrite.length ? `, as is ${policy.denyWrite.join(", ")}` : "";
  return [
    {
      text: `hidden files are fixed in place with their directories, and all outside the workspace is read-only${listed}`,
    },
  ];
}

function connecting(output: string, { network }: Sandbox, { policy }: Scope): Hint[] {
  if (network) {
    const direct = policy?.hosts && OFFLINE.test(output);
    return direct ? [{ text: "the allow-list can be reached only by programs that honour HTTPS_PROXY" }] : [];
  }
  const flag = "--allow network";
  if (OFFLINE.test(output)) return [{ text: "there is no network", flag }];
  return REFUSED.test(output)
    ? [{ text: "there is no network, so a server outside the sandbox cannot be reached", flag }]
    : [];
}
