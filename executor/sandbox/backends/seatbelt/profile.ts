// Writes the profile that sandbox-exec gives to Seatbelt, macOS's sandbox. Like a list of mounts it is an allow-list,
// made from the same layout.
//
// Seatbelt matches real paths, and the last matching rule takes precedence. But a rule that names an operation beats
// one that names it by a wildcard, wherever the two stand. So a denial here repeats the words of the rule it narrows.

import { dirname } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { isWithin, privateDirectories } from "../../../../proto/sys/paths.ts";
import { listAncestors, tryLstat } from "../../../files/path-info.ts";
import { sortByDepth } from "../../layout.ts";
import type { SandboxSpec } from "../backend.ts";
import { listReplacedWorkspace, withSource } from "../without-mounts.ts";

/** What the backend has set up for one sandbox, beside its spec. */
export interface ProfileExtras {
  /** The path of the sandbox's terminal. */
  terminal?: string;
  /** The sandbox's own directories for temporary files and caches (see user-directories.ts). */
  userDirectories: string[];
  /** The ports of the user's own servers. Where they are not known, a command gets no loopback. */
  usersPorts: number[] | undefined;
}

const READ = "file-read-data file-read-xattr file-read-metadata";
const SOCKET_USE = "network-bind network-inbound network-outbound";

/** Ordinary programs use these Mach services to look up users, log, read preferences, watch files and stay awake. */
const SERVICES = [
  "com.apple.system.opendirectoryd.libinfo",
  "com.apple.system.opendirectoryd.membership",
  "com.apple.bsd.dirhelper",
  "com.apple.system.logger",
  "com.apple.logd",
  "com.apple.system.notification_center",
  "com.apple.cfprefsd.agent",
  "com.apple.cfprefsd.daemon",
  "com.apple.FSEvents",
  "com.apple.PowerManagement.control",
];
/** These verify certificates. They can fetch an address that a certificate names, so they come only with a network. */
const TLS_SERVICES = ["com.apple.trustd.agent", "com.apple.SecurityServer", "com.apple.ocspd"];
const NETWORK_SERVICES = [
  "com.apple.SystemConfiguration.DNSConfiguration",
  "com.apple.SystemConfiguration.configd",
  "com.apple.networkd",
];
/** None of these may cover `kern.procargs2`, which returns the environment of any process of the user's. */
const SYSCTL_PREFIXES = `
  hw. machdep. vm. sysctl. net.routetable. security.mac.lockdown
  kern.argmax kern.boottime kern.clockrate kern.hostname kern.ipc. kern.max kern.ngroups kern.os kern.proc.
  kern.secure_kernel kern.tcsm_ kern.usrstack kern.version`
  .trim()
  .split(/\s+/);
const READABLE_DEVICES = ["/dev", "/dev/random", "/dev/urandom", "/dev/autofs_nowait"];
const WRITABLE_DEVICES = ["/dev/null", "/dev/zero", "/dev/dtracehelper", "/dev/stdin", "/dev/stdout", "/dev/stderr"];
/** A path through one of these links can be followed only if the link's own metadata can be read. */
const SYSTEM_LINKS = ["/etc", "/tmp", "/var"];
/** macOS's bash ignores TMPDIR for a here-document. It tests that it may write here, and makes a file named sh-thd…. */
const HERE_DOCUMENT_DIRECTORY = "/private/var/tmp";
const LOOPBACK_ENTRY = /^(?:localhost|127\.0\.0\.1):(\d+)$/;

export function seatbeltProfile(spec: SandboxSpec, extras: ProfileExtras): string {
  return [
    "(version 1)",
    "(deny default)",
    ...systemRules(),
    ...deviceRules(extras),
    ...fileRules(spec, extras),
    ...protectionRules(spec),
    ...socketRules(spec, extras),
    ...networkRules(spec, extras),
  ].join("\n");
}

function systemRules(): string[] {
  return [
    "(allow process-exec process-fork ipc-posix-sem ipc-posix-shm)",
    "(allow signal (target same-sandbox))",
    // The default denial does not cover these, and they are a second way to another process's environment.
    "(deny process-info* process-info-pidinfo)",
    "(allow process-info* process-info-pidinfo (target same-sandbox))",
    allow("sysctl-read", "sysctl-name-prefix", SYSCTL_PREFIXES),
    // Java and V8 ask about the processor in ways that count as writes.
    allow("sysctl-write", "sysctl-name", ["kern.grade_cputype", "kern.tcsm_enable"]),
    allow("iokit-open", "iokit-registry-entry-class", ["RootDomainUserClient"]),
    // This domain has the locale and the like. The others have each application's own settings.
    allow("user-preference-read", "preference-domain", ["kCFPreferencesAnyApplication"]),
    allow("mach-lookup", "global-name", SERVICES),
  ];
}

/**
 * The user's other terminals are in /dev too. The system gives a sandbox a token, called an extension, for each pty
 * that it opens.
 */
function deviceRules({ terminal }: ProfileExtras): string[] {
  const use = `${READ} file-write* file-ioctl`;
  return [
    '(allow file-read-metadata (subpath "/dev"))',
    allow(READ, "literal", READABLE_DEVICES),
    allow(use, "literal", [...WRITABLE_DEVICES, "/dev/tty", "/dev/ptmx", ...(terminal ? [terminal] : [])]),
    allow(use, "subpath", ["/dev/fd"]),
    "(allow pseudo-tty)",
    `(allow ${use} (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))`,
    '(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))',
  ];
}

/** Allows the view, denies Qi's home, and then allows the workspace and the sandbox's own directories inside that. */
function fileRules(spec: SandboxSpec, { userDirectories }: ProfileExtras): string[] {
  const { home, files, layout, viewMounts, tmp, cache, skills } = spec;
  const mounts = viewMounts?.mounts ?? [];
  const shown = [dirname(rgPath), ...mounts.filter((mount) => !mount.private).map(({ source }) => source)];
  const privateSources = mounts.filter((mount) => mount.private && mount.writable).map(({ source }) => source);
  const writable = [tmp, cache, ...userDirectories, ...privateSources];
  const own = [...writable, ...(skills ? [skills] : [])];
  const trees = sortByDepth([...layout.trees, ...layout.readOnly]);
  const links = [...SYSTEM_LINKS, ...(layout.view?.links ?? []).map(({ path }) => path)];
  const reachable = [...shown, ...own, ...links, ...trees.map(({ source }) => source), HERE_DOCUMENT_DIRECTORY];
  return [
    allow(READ, "subpath", shown),
    deny(READ, "subpath", privateDirectories(home)),
    allow("file-read-metadata", "literal", [...links, ...reachable.flatMap(listAncestors)]),
    // getcwd() and some module resolvers list the directories above the workspace.
    allow(
      "file-read-data",
      "literal",
      listAncestors(files).filter((path) => !isWithin(home, path)),
    ),
    allow(READ, "subpath", own),
    allow("file-write*", "subpath", writable),
    allow("file-read-metadata file-write-data", "literal", [HERE_DOCUMENT_DIRECTORY]),
    `(allow ${READ} file-write* (regex #"^${HERE_DOCUMENT_DIRECTORY}/sh-thd[-.0-9A-Za-z]*$"))`,
    ...trees.flatMap(({ source, writable: isWritable }) => [
      allow(READ, "subpath", [source]),
      (isWritable ? allow : deny)("file-write*", "subpath", [source]),
    ]),
    deny(`${READ} file-write*`, "subpath", listReplacedWorkspace(spec)),
  ];
}

/**
 * Denies writing to protected paths, renaming their parent directories, and any access to hidden files. That includes
 * their metadata, so that a program which loads `.env` only if it is there goes on without it.
 */
function protectionRules({ home, layout }: SandboxSpec): string[] {
  const secrets = layout.masks.filter(({ target, locked, flag }) => (locked || flag) && !isWithin(target, home));
  const secretPaths = secrets.flatMap(({ target }) => withSource(layout, target));
  const unmountable = layout.unmountable.map(({ source }) => source);
  const readOnly = layout.readOnly.map(({ source }) => source);
  const pins = layout.pins.map(({ source }) => source);
  return [
    deny("file-write*", "subpath", unmountable),
    deny("file-write-unlink", "literal", pins),
    deny(`${READ} file-write* file-clone`, "subpath", secretPaths),
    // A hard link would give a protected file a second name, to which its rules do not apply.
    deny("file-link", "subpath", [...secretPaths, ...readOnly]),
    // The clone of a directory has all the files below it, and none of them is checked.
    "(deny file-clone (vnode-type DIRECTORY))",
  ];
}

function socketRules({ layout, tmp }: SandboxSpec, { userDirectories }: ProfileExtras): string[] {
  const granted = layout.trees.filter(({ source }) => tryLstat(source)?.isSocket());
  return [
    "(allow system-socket (socket-domain AF_UNIX))",
    allow(SOCKET_USE, "subpath", [tmp, ...userDirectories]),
    allow(
      "network-outbound",
      "literal",
      granted.map(({ source }) => source),
    ),
  ];
}

/** A sandbox has no loopback of its own, so without `network` it gets the machine's, less the user's servers. */
function networkRules({ network, proxy, policy }: SandboxSpec, { usersPorts }: ProfileExtras): string[] {
  if (network) {
    return [
      '(allow network-bind network-inbound (local ip "*:*"))',
      '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
      "(allow system-socket)",
      allow("mach-lookup", "global-name", [...TLS_SERVICES, ...NETWORK_SERVICES]),
    ];
  }
  const rules: string[] = [];
  if (usersPorts) {
    rules.push(
      allow("network-bind network-inbound", "local tcp", ["localhost:*"]),
      allow("network-outbound", "remote tcp", ["localhost:*"]),
      deny("network-outbound", "remote tcp", usersPorts.map(onLoopback)),
    );
  }
  if (typeof proxy === "number") {
    const listedPorts = (policy.hosts?.names ?? []).flatMap((name) => LOOPBACK_ENTRY.exec(name)?.[1] ?? []);
    rules.push(
      allow("network-outbound", "remote tcp", [proxy, ...listedPorts].map(onLoopback)),
      allow("mach-lookup", "global-name", TLS_SERVICES),
    );
  }
  return rules;
}

function onLoopback(port: number | string): string {
  return `localhost:${port}`;
}

function allow(operations: string, filter: string, values: readonly string[]): string {
  return formatRule("allow", operations, filter, values);
}

function deny(operations: string, filter: string, values: readonly string[]): string {
  return formatRule("deny", operations, filter, values);
}

/** With no values there is no rule, because a rule without a filter would apply to everything. */
function formatRule(verdict: string, operations: string, filter: string, values: readonly string[]): string {
  const filters = [...new Set(values)].map((value) => `(${filter} "${value.replace(/["\\]/g, "\\$&")}")`);
  return filters.length > 0 ? `(${verdict} ${operations} ${filters.join(" ")})` : "";
}
