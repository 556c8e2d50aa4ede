import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { seatbeltProfile } from "../../../executor/sandbox/backends/seatbelt/profile.ts";
import { parseListeningPorts } from "../../../executor/sandbox/backends/seatbelt/users-ports.ts";
import { toolchainDirectoryVariables } from "../../../executor/sandbox/backends/without-mounts.ts";
import { withoutLayer } from "../../../executor/sandbox/layer/layers.ts";
import { isShownIn, layoutOnCopies } from "../../../executor/sandbox/layout.ts";
import { LayoutBuilder } from "../../../executor/sandbox/layout-builder.ts";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { socketPath } from "../../../proto/sys/paths.ts";
import { Workspace } from "../../support/home.ts";
import { readProfile } from "./seatbelt-rules.ts";
import { temporaryHome } from "./support.ts";

const USER_FILES = [
  ".cargo/registry/a",
  ".cargo/credentials.toml",
  ".cache/go-build/a",
  ".gitconfig",
  ".ssh/id_rsa",
  "Documents/a",
  "tools/sdk/bin/sdk",
  "tools/sdk/lib/a",
  "tools/notes",
];
const OWN_TEMPORARY = "/private/var/folders/ab/cd/T/qi-1";

async function setUp({ writable = true, policy = {}, onCopy = false, extras = {}, ...more } = {} as never) {
  const home = temporaryHome();
  // The name has each character that a profile must quote.
  const workspace = new Workspace(home.workspace().at('a "b\\) c'), { a: "", "app/.env": "1", ".qi/x": "" });
  workspace.git("init", "-q");
  const user = home.workspace(Object.fromEntries(USER_FILES.map((name) => [name, ""])));
  symlinkSync("tools/sdk", user.at("current"));
  const environment = { HOME: user.path, PATH: `${user.at("current/bin")}:/usr/bin` };
  const scope = Scope.create({ workspace: workspace.path, origin: workspace.path, environment, policy });
  let layout = await new LayoutBuilder(home.path, scope).build({ writable, local: true });
  const files = onCopy ? new Workspace(join(home.path, "copy"), { a: "", "app/.env": "" }).path : workspace.path;
  if (onCopy) layout = layoutOnCopies(layout, [{ original: workspace.path, files, executorPath: files }], []);
  const [tmp, cache, layer, scratch] = ["tmp", "cache", "layer", "scratch"].map((name) => join(home.path, name));
  const viewMounts = withoutLayer(layout.view, { layer, cache, scratch, onCopy });
  const spec = {
    home: home.path,
    workspace: workspace.path,
    files,
    layout,
    viewMounts,
    tmp,
    cache,
    policy: scope.policy,
    ...more,
  };
  const allows = readProfile(
    seatbeltProfile(spec, { userDirectories: [OWN_TEMPORARY], usersPorts: [5432], ...extras }),
  );
  /** Says with `s`, `r` and `w` whether a command can stat, read and write the path. */
  const access = (path: string) =>
    Object.entries({ s: "file-read-metadata", r: "file-read-data", w: "file-write-data" })
      .map(([letter, operation]) => (allows(operation, { path }) ? letter : ""))
      .join("");
  const expectAccess = (expected: Record<string, string>) =>
    expect(Object.fromEntries(Object.keys(expected).map((path) => [path, access(path)]))).toEqual(expected);
  const reaches = (remote: string) => allows("network-outbound", { remote });
  return { home, workspace, user, spec, allows, access, expectAccess, reaches };
}

test("the macOS profile lets a command read just the files of the user's that the Linux sandbox shows", async () => {
  const { user, spec, access } = await setUp();
  const shown = USER_FILES.filter((name) => access(user.at(name)) !== "");
  expect(shown).toEqual([".cargo/registry/a", ".gitconfig", "tools/sdk/bin/sdk", "tools/sdk/lib/a"]);
  expect(shown.map((name) => access(user.at(name)))).toEqual(shown.map(() => "sr"));
  // With no layer, a build cache starts empty.
  const onLinux = USER_FILES.filter((name) => isShownIn(spec.layout, user.at(name)));
  expect(onLinux.filter((name) => !shown.includes(name))).toEqual([".cache/go-build/a"]);
  expect(["", "current", "tools"].map((name) => access(user.at(name)))).toEqual(["s", "s", "s"]);
});

test("toolchains are pointed at directories that the profile lets them write", async () => {
  const { user, spec, access } = await setUp();
  const { CARGO_HOME, GOCACHE } = toolchainDirectoryVariables(spec);
  expect([CARGO_HOME, access(`${GOCACHE}/a`)]).toEqual([user.at(".cargo"), "srw"]);
});

test.each([
  [true, "srw"],
  [false, "sr"],
])(
  "with write %s, the workspace is %s, its protected paths stay, and a secret is absent",
  async (writable, granted) => {
    const { workspace, expectAccess } = await setUp({ writable });
    expectAccess({
      [workspace.at("a")]: granted,
      [workspace.at(".git/index")]: granted,
      [workspace.at(".qi/x")]: "sr",
      [workspace.at(".git/config")]: "sr",
      [workspace.at(".git/hooks/new")]: "sr",
      [workspace.at(".git/commondir")]: "sr",
      [workspace.at("app/.env")]: "",
      [`${workspace.path}2/a`]: "",
      [join(dirname(workspace.path), "neighbour")]: "",
    });
  },
);

test("a protected file gets no second name by a rename, a hard link or a clone", async () => {
  const { workspace, allows } = await setUp();
  const on = (operation: string, name: string, vnode?: string) =>
    allows(operation, { path: workspace.at(name), vnode });
  expect(["a", "app", ".git", "app/.env"].map((name) => on("file-write-unlink", name))).toEqual([
    true,
    false,
    false,
    false,
  ]);
  expect(["a", "app/.env", ".git/config"].map((name) => on("file-link", name))).toEqual([true, false, false]);
  expect([on("file-clone", "a"), on("file-clone", "app/.env"), on("file-clone", "app", "DIRECTORY")]).toEqual([
    true,
    false,
    false,
  ]);
});

test("of Qi's home, a command on a copy reaches only the copy and its own directories", async () => {
  const { home, workspace, spec, expectAccess } = await setUp({ onCopy: true });
  expectAccess({
    [`${spec.files}/a`]: "srw",
    [`${spec.tmp}/a`]: "srw",
    [home.path]: "s",
    [`${home.path}/keys`]: "",
    [`${home.path}/scratch/profile.sb`]: "",
    [workspace.at("a")]: "",
  });
});

test("temporary files can be made where mktemp and bash make them, and the user's own stay closed", async () => {
  const { expectAccess } = await setUp();
  expectAccess({
    [`${OWN_TEMPORARY}/tmp.a`]: "srw",
    [`${dirname(OWN_TEMPORARY)}/tmp.a`]: "",
    "/private/var/tmp": "sw",
    "/private/var/tmp/sh-thd-1234": "srw",
    "/private/var/tmp/other": "",
    "/private/tmp/other": "",
  });
});

test("a command has its own terminal and those that it opens, and none of the user's", async () => {
  const { allows, expectAccess } = await setUp({ extras: { terminal: "/dev/ttys007" } });
  expectAccess({
    "/dev/ttys007": "srw",
    "/dev/ptmx": "srw",
    "/dev/null": "srw",
    "/dev/ttys001": "s",
    "/dev/disk0": "s",
  });
  expect(allows("file-write-data", { path: "/dev/ttys009", extension: "com.apple.sandbox.pty" })).toBe(true);
  expect(allows("pseudo-tty")).toBe(true);
});

test("both ways to another process's environment are closed", async () => {
  const { allows } = await setUp();
  const names = ["kern.procargs2", "kern.procargs", "hw.ncpu", "kern.osrelease", "kern.proc.pid.1"];
  expect(names.filter((name) => allows("sysctl-read", { name }))).toEqual(names.slice(2));
  for (const operation of ["process-info-pidinfo", "process-info-listpids", "signal"]) {
    const answers = [allows(operation, { target: "others" }), allows(operation, { target: "same-sandbox" })];
    expect(answers, operation).toEqual([false, true]);
  }
});

test("without network, a test reaches its own server, and nothing of the user's or outside", async () => {
  const { allows, reaches } = await setUp();
  const addresses = ["tcp localhost:3000", "tcp localhost:5432", "udp localhost:53", "tcp example.org:443"];
  expect(addresses.filter(reaches)).toEqual(["tcp localhost:3000"]);
  expect(allows("network-inbound", { local: "tcp localhost:3000" })).toBe(true);
  expect(allows("network-outbound", { path: "/private/var/run/mDNSResponder" })).toBe(false);
  expect(allows("mach-lookup", { name: "com.apple.trustd.agent" })).toBe(false);
});

test.each([
  [undefined, false],
  [[], true],
])("where the user's ports are %j, loopback is open: %s", async (usersPorts, isOpen) => {
  const { reaches } = await setUp({ extras: { usersPorts } });
  expect(reaches("tcp localhost:3000")).toBe(isOpen);
});

test("an allow-list opens the proxy's port and its own loopback entries, and network opens all", async () => {
  const addresses = ["tcp localhost:7000", "tcp localhost:4873", "tcp localhost:5432", "tcp example.org:443"];
  const policy = { hosts: { names: ["example.org", "localhost:4873"] } };
  const listed = await setUp({ policy, proxy: 7000, extras: { usersPorts: [7000, 4873, 5432] } });
  const open = await setUp({ network: true });
  expect([addresses.filter(listed.reaches), addresses.filter(open.reaches)]).toEqual([
    addresses.slice(0, 2),
    addresses,
  ]);
  for (const { allows } of [listed, open])
    expect(allows("mach-lookup", { name: "com.apple.SecurityServer" })).toBe(true);
});

test("even with network, only the sandbox's own sockets and the granted ones can be reached", async () => {
  const directory = temporaryHome().workspace();
  const server = createServer().listen(directory.at("granted"));
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { home, spec, allows } = await setUp({ network: true, policy: { sockets: [directory.at("granted")] } });
  const paths = [directory.at("granted"), `${spec.tmp}/own`, directory.at("other"), socketPath(home.path, "kernel")];
  expect(paths.filter((path) => allows("network-outbound", { path }))).toEqual(paths.slice(0, 2));
});

test("the listening ports are read from the lines of macOS's netstat", () => {
  const listing = `Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.0.2.7.50001        192.0.2.9.443          ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.6379               *.*                    LISTEN
tcp46      0      0  *.8080                 *.*                    LISTEN
`;
  expect(parseListeningPorts(listing)).toEqual([5432, 6379, 8080]);
});
