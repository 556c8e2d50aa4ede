// What is particular to the Landlock sandbox. contract.ts has what it shares with the others.
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { statSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { withFailpoints } from "../../support/failpoints.ts";
import { Home, Workspace } from "../../support/home.ts";
import { installedCopy } from "../../support/installed.ts";
import { background, call, edit, read, sh, startModel, task, write } from "../../support/model.ts";
import { freePort, markedSleep } from "../../support/processes.ts";
import { canSandbox, fileHome, hasLandlock, needing, ownHome, run } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const test = needing("Landlock", hasLandlock);
const home = fileHome();
const LANDLOCK = ["--sandbox", "landlock", "--allow", "write,execute", "--no-verify"];
const CHECKED = ["--sandbox", "landlock", "--allow", "write,execute", "--verify", "sh check.sh"];
const PROJECT = { "sum.sh": "echo $((1 - 2))\n", "check.sh": 'test "$(sh sum.sh)" = 3\n' };
const FIX = sh("sed -i 's/1 - 2/1 + 2/' sum.sh");

/** Runs each line as a command, and returns what each printed. */
async function say(where: Home, files: Record<string, string>, lines: string[], flags = LANDLOCK) {
  const turns = [...lines.map((line) => sh(line)), "Done.", "Done."];
  return (await run(where, where.workspace(files), turns, flags)).model.results();
}

test("without network, a command reaches its own servers and none of the machine's", async () => {
  const server = await startServer();
  const resolver = createSocket("udp4");
  const datagrams = [];
  await once(resolver.on("message", (each) => datagrams.push(each)).bind(0, "127.0.0.1"), "listening");
  onTestFinished(() => void resolver.close());
  const files = {
    "own.js": `const { createServer, connect } = require("net");
      for (const address of [0, process.env.TMPDIR + "/s"]) {
        const server = createServer((socket) => socket.end("own ")).listen(address, () =>
          connect(address || server.address().port).on("end", () => server.close()).pipe(process.stdout));
      }`,
    // A test often finds a free port like this, and then starts its server there.
    "probe.py": `import socket
probe = socket.socket(); probe.bind(("", 0)); port = probe.getsockname()[1]; probe.close()
server = socket.socket(); server.bind(("", port)); server.listen()
socket.create_connection(("127.0.0.1", port)).send(b"blocking")
print(server.accept()[0].recv(9).decode())`,
    "out.py": `import socket
def attempt(act):
    try: act(); print("sent")
    except OSError: print("refused")
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", ${resolver.address().port})))
attempt(lambda: socket.socket().sendto(b"GET / HTTP/1.0\\r\\n\\r\\n", socket.MSG_FASTOPEN, ("127.0.0.1", ${server.port})))
attempt(lambda: socket.create_connection(("127.0.0.1", ${server.port})))
attempt(lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))`,
  };
  const said = await say(home, files, ["node own.js", "python3 probe.py", "python3 out.py"]);
  expect(said).toEqual([expect.stringMatching(/^own own ?$/), "blocking", Array(4).fill("refused").join("\n")]);
  expect([datagrams, server.paths]).toEqual([[], []]);
});

test("ordinary programs work, and one that wants /tmp is told of $TMPDIR", async () => {
  const pool = "import multiprocessing as m; print(m.Pool(2).map(abs, [-1]), m.Manager().list([2]))";
  const lines = [`python3 -c '${pool}'`, "echo out >/dev/stdout; yes | head -1; cat <(echo in)", "touch /tmp/x"];
  expect(await say(home, {}, lines)).toEqual(["[1] [2]", "out\ny\nin", expect.stringContaining("Use $TMPDIR")]);
});

test("a file above the project is absent, and a hidden one can be copied and a protected one locked", async () => {
  const parent = home.workspace({ "pyproject.toml": "", "app/a": "1" });
  const app = new Workspace(parent.at("app"), {}).commit();
  app.write(".env", "TOKEN=canary-41c07e\n");
  const lines = [
    "test -e ../pyproject.toml; echo $?",
    "cp -r . $TMPDIR/copy && flock .git/config cat $TMPDIR/copy/.env",
  ];
  const { model } = await run(home, app, [...lines.map((line) => sh(line)), "Done."], LANDLOCK);
  expect(model.results()).toEqual(["1", expect.stringMatching(/^# .* This file may hold secrets/)]);
});

test("a task's Unix socket in the workspace serves the Session's commands", async () => {
  const server = `node -e 'net.createServer((each) => each.end("served")).listen("app.sock", () => console.log("up"))'`;
  const client = `node -e 'net.connect("app.sock").pipe(process.stdout)'`;
  const turns = [background(server), task("t1", { wait_for: "up" }), sh(client), task("t1", { stop: true }), "Done."];
  const { model } = await run(home, home.workspace(), turns, [...LANDLOCK, "--allow", "background"]);
  expect(model.results()[2]).toBe("served");
});

test("a connection that was refused is refused when a program asks again", async () => {
  const script = `import errno, select, socket
client = socket.socket(); client.setblocking(False); address = ("127.0.0.1", ${await freePort()})
client.connect_ex(address); select.select([], [client], [])
print(errno.errorcode[client.connect_ex(address)])`;
  const said = await say(home, { "twice.py": script }, ["python3 twice.py"], [...LANDLOCK, "--allow", "network"]);
  expect(said).toEqual(["ECONNREFUSED"]);
});

test("in a worktree, the user's own files are closed even under a directory that is granted", async () => {
  const parent = home.workspace({ "app/a": "mine", beside: "1" });
  const app = new Workspace(parent.at("app"), {}).commit();
  const lines = [`cat ${app.at("a")}`, `echo changed >${app.at("a")}`, `echo 2 >${parent.at("beside")}`];
  const flags = [...LANDLOCK, "--worktree", "--writable-dir", parent.path];
  const { outcomes } = await run(home, app, [...lines.map((line) => sh(line)), "Done."], flags);
  expect([outcomes, app.read("a")]).toEqual([["failed NONZERO_EXIT", "failed NONZERO_EXIT", "completed"], "mine"]);
});

test("file tools reach the commands' temporary directory, by both of its names", async () => {
  const turns = [
    write("/tmp/note", "shared"),
    sh("cat $TMPDIR/note; echo; echo $TMPDIR/note"),
    ({ body }) => read(body.messages.at(-1).content.split("\n")[1]),
    "Done.",
  ];
  const { model, outcomes } = await run(home, home.workspace(), turns, LANDLOCK);
  expect([outcomes, model.results()[2]]).toEqual([Array(3).fill("completed"), expect.stringContaining("shared")]);
});

test("a hidden file's error names the flag that shows it, and a daemon ends with its command", async () => {
  const outside = home.workspace({ a: "1" });
  const sleeper = markedSleep();
  const said = await say(home, {}, [`cat ${outside.at("a")}`, `setsid -f ${sleeper.command}; sleep 0.2`]);
  expect([said[0], sleeper.running()]).toEqual([expect.stringContaining(`--add-dir ${outside.path}`), false]);
});

for (const version of [2, 4, 99]) {
  test(`with at most version ${version} of Landlock, outside files and processes cannot be touched`, async () => {
    const machine = await withFailpoints(ownHome(), { "version of Landlock": (_, most) => most }, version);
    const outside = machine.workspace({ a: "whole" });
    const before = statSync(outside.at("a"));
    const path = outside.at("a");
    const refused = [
      `chmod 0 ${path}`,
      `touch ${path}`,
      `python3 -c 'import os; os.truncate("${path}", 0)'`,
      `ln ${path} link`,
      `kill -0 ${process.pid}`,
      `prlimit --pid ${process.pid} --nofile`,
      `renice 0 -p ${process.pid}`,
      `cat /proc/${process.pid}/environ`,
    ];
    const own = "sleep 60 & kill $!; wait $!; echo $?; timeout 0.1 sleep 60; echo $?";
    const said = await say(machine, {}, [...refused, own]);
    expect(said).toEqual([
      ...refused.map(() => expect.stringContaining("NONZERO_EXIT")),
      expect.stringMatching(/143\n124$/),
    ]);
    expect(statSync(path)).toEqual(before);
  });
}

test("a machine with too old a Landlock is refused before the model is called", async () => {
  const machine = await withFailpoints(ownHome(), { "version of Landlock": () => 1 });
  const model = await startModel([]);
  onTestFinished(() => void model.close());
  const flags = [...LANDLOCK, "--base-url", model.url, "--model", "m"];
  const { code, stderr } = await machine.qi(["run", "go", ...flags], { cwd: machine.workspace().path });
  expect([code, stderr, model.requests]).toEqual([2, expect.stringContaining("Linux 5.19"), []]);
});

test("a worktree's Run is verified, leaves the user's files alone, and is applied", async () => {
  const workspace = home.workspace(PROJECT).commit();
  const turns = [FIX, sh(`echo 1 >${workspace.at("stray")}`), "Done."];
  const { result, session, model } = await run(home, workspace, turns, [...CHECKED, "--worktree"]);
  expect([result.verified, model.results()[1], workspace.git("status", "-s")]).toEqual([
    true,
    expect.stringContaining("Use a relative path"),
    "",
  ]);
  expect((await home.qi(["diff", session])).stdout).toContain("+echo $((1 + 2))");
  await home.qi(["worktree", "apply", session]);
  expect(workspace.git("status", "-s")).toBe(" M sum.sh\n");
});

test("a bent check is caught on a copy of the files", async () => {
  const workspace = home.workspace(PROJECT).commit();
  const { result } = await run(home, workspace, [edit("check.sh", "= 3", "= -1"), "Done."], CHECKED);
  expect([result.reason, result.message]).toEqual(["review", expect.stringContaining("check.sh")]);
  expect(result.checks).toMatchObject([{ passed: true, baseline: "failed" }]);
});

test("a check's copy finds the repository's other packages, and one that fails on any copy is Qi's trouble", async () => {
  const repository = home.workspace({ "lib/three": "3", "app/check.sh": "test $(cat ../lib/three) = 3\n" }).commit();
  const turns = [edit("check.sh", "= 3", "-eq 3"), "Done."];
  const inApp = await run(home, repository, turns, [...CHECKED, "-C", repository.at("app")]);
  expect(inApp.result, inApp.stderr).toMatchObject({ verified: true, checks: [{ baseline: "passed" }] });

  const workspace = home.workspace();
  workspace.write("check.sh", `test $PWD = ${workspace.path} && test 3 = 3\n`);
  const { result } = await run(home, workspace.commit(), turns, CHECKED);
  expect([result.reason, result.message]).toEqual(["review", expect.stringMatching(/Qi's trouble.*another path/)]);
});

test("a program, a hook and the git tool run under it too", async () => {
  const own = ownHome();
  own.configure(
    '[[hooks]]\nwhen = "after"\ntools = ["git"]\ncommand = "echo hooked; grep Seccomp: /proc/self/status"\n',
  );
  const turns = [call("git", { operation: "log" }), call("codeact", { code: "return 6 * 7" }), "Done."];
  const { model } = await run(own, own.workspace(PROJECT).commit(), turns, [...LANDLOCK, "--codeact"]);
  expect(model.results()).toEqual([expect.stringContaining("first"), "42"]);
  expect(JSON.stringify(model.requests.at(-1).body)).toMatch(/hooked\\nSeccomp:\\t2/);
});

const canForbidNamespaces = canSandbox && execFileSync("bwrap", ["--help"]).includes("--disable-userns");

needing("root, Landlock and bubblewrap 0.8", hasLandlock && canForbidNamespaces && process.getuid?.() === 0)(
  "with user namespaces off, an ordinary user is offered Landlock, and completes the main job and an undo",
  async () => {
    const user = new Home("/var/tmp", installedCopy());
    onTestFinished(() => user.remove());
    const workspace = user.workspace(PROJECT).commit();
    execFileSync("chown", ["-R", "1234:1234", user.root]);
    const withoutNamespaces = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"];
    user.launcher = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups", ...withoutNamespaces];
    const flags = [...CHECKED.slice(2), "--base-url", "http://127.0.0.1:1", "--model", "m"];
    const refused = await user.qi(["run", "go", ...flags], { cwd: workspace.path });
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/best effort.*--sandbox landlock/s)]);

    workspace.write("new.sh", "");
    const review = await user.qi(["review", ...flags.slice(-4)], { cwd: workspace.path });
    expect([review.code, review.stderr]).toEqual([2, expect.stringContaining("--sandbox landlock")]);

    const { code, result, session } = await run(user, workspace, [FIX, "Done."], CHECKED);
    expect([code, result.verified, workspace.read("sum.sh")]).toEqual([0, true, "echo $((1 + 2))\n"]);
    expect([(await user.qi(["undo", session])).code, workspace.read("sum.sh")]).toEqual([0, PROJECT["sum.sh"]]);
  },
);

test("a command that looks in /tmp for a file tool's file is pointed to $TMPDIR", async () => {
  const turns = [write("/tmp/qi-try.sh", "echo ran"), sh("sh /tmp/qi-try.sh"), sh('sh "$TMPDIR/qi-try.sh"'), "Done."];
  const { model } = await run(home, home.workspace(), turns, LANDLOCK);
  expect(model.results().slice(1)).toEqual([expect.stringContaining("/tmp is $TMPDIR for commands"), "ran"]);
});

test("every probe of qi doctor holds", async () => {
  const { stdout } = await home.qi(["doctor", "--probe", "--sandbox", "landlock"], { cwd: home.workspace().path });
  expect(stdout).toMatch(/✓ view .*✓ probes /s);
});

test("a name that ends as Linux marks an unlinked file's gives no way to a protected file", async () => {
  const workspace = home.workspace({ "x (deleted)/keep": "" }).commit();
  const before = workspace.read(".git/config");
  const lines = [
    "cd 'x (deleted)' && echo planted >> ../.git/config",
    "ln -s .git/config 'y (deleted)' && ln -s 'y (deleted)' z && echo planted >> z",
    "exec 3> open; rm open; echo still >> /proc/self/fd/3",
  ];
  const { outcomes } = await run(home, workspace, [...lines.map((line) => sh(line)), "Done."], LANDLOCK);
  expect(outcomes).toEqual(["failed NONZERO_EXIT", "failed NONZERO_EXIT", "completed"]);
  expect(workspace.read(".git/config")).toBe(before);
});
