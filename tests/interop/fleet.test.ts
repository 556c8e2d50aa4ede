import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer } from "node:tls";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { branchesOf, changesOf, makeClone, subjectsOf } from "../e2e/delivery/support.ts";
import { hasTemporal, startWorker, Temporal } from "../support/fleet.ts";
import { Home, lines, ROOT, until } from "../support/home.ts";
import { httpError, routed, sh, startModel, type Turn, write } from "../support/model.ts";
import { freePort } from "../support/processes.ts";
import { canSandbox, fileHome, gate, needing, ownHome, scripted } from "../support/qi.ts";

const KEY = "sk-canary-fleet-0a1b2c3d4e5f";
const [client, home] = [fileHome(), fileHome()];
const temporal = new Temporal(client.root);
const fleet = needing("the temporal program and bubblewrap", hasTemporal && canSandbox);
/** Each test adds its own. */
const scripts: Record<string, Turn[]> = {};
let model: Awaited<ReturnType<typeof startModel>>;
let worker: ReturnType<typeof startWorker>;

beforeAll(async () => {
  if (!hasTemporal || !canSandbox) return;
  [model] = await Promise.all([startModel(routed(scripts)), temporal.start()]);
  home.configure(`model = "m"\n[providers.m]\nbase_url = "${model.url}"\napi_key_env = "M_KEY"
price = { input = 1, output = 1 }\n[commands]\nallow = ["touch approved"]\n`);
  const flags = ["--address", temporal.address, "--allow", "write,execute", "--max-steps", "4", "--concurrency", "2"];
  worker = startWorker(home, [...flags, "--allow-push"], { M_KEY: KEY });
  await worker.ready();
});

afterAll(async () => {
  worker?.child.kill("SIGKILL");
  model?.close();
  await temporal.kill();
});

function batch(tasks: object[], ...common: string[]) {
  const place = client.workspace({ "tasks.jsonl": tasks.map((task) => JSON.stringify(task)).join("\n") });
  const start = (verb: string, ...flags: string[]) => {
    const words = ["fleet", verb, "tasks.jsonl", "--address", temporal.address, ...common, ...flags];
    const started = client.start(words, { cwd: place.path });
    onTestFinished(() => void started.child.kill("SIGKILL"));
    return started;
  };
  const json = async (verb: string, ...flags: string[]) => {
    const exit = await start(verb, "--json", ...flags).done;
    return { ...exit, tasks: Object.fromEntries(lines(exit.stdout).map((line) => [line.id, line])) };
  };
  return { place, start, json };
}

fleet(
  "a task returns an exact patch, its evidence, cost and log, and leaves the source and the worker as they were",
  async () => {
    const repo = client.workspace({ "a.txt": "old\n", "dir/gone": "x", ".gitignore": "*.log\n" }).commit();
    repo.git("checkout", "-q", "-b", "topic");
    repo.write("latin.txt", Buffer.from("caf\xe9\r\n", "latin1"));
    repo.commit().git("checkout", "-q", "main");
    const noise = randomBytes(3_000_000);
    const source = client.workspace({ noise }).commit();
    const fingerprint = () => execFileSync("tar", ["-cf", "-", "-C", repo.path, "."]);
    const before = fingerprint();
    const trap = `git init -q inner; cd inner; git config core.fsmonitor 'touch ${client.root}/escaped; false'; echo > f; git add f; git -c user.name=a -c user.email=a@b.invalid commit -qm f`;
    scripts["case exact"] = [
      sh(
        "echo new > a.txt; git commit -qam mine; git push origin HEAD; rm -r dir; ln -s a.txt dir; echo x >> latin.txt",
      ),
      sh(`printf '\\0\\1' > 'b in'; chmod +x 'b in'; echo > x.log; ${trap}`),
      "All \x1b[31mdone.",
    ];
    scripts["case large"] = [sh("tr a-z A-Z < noise > louder")];
    const { place, start, json } = batch([
      { id: "org/exact", repo: repo.path, ref: "topic", prompt: "case exact", verify: "git grep -q new" },
      { id: 7, repo: source.path, prompt: "case large" },
    ]);
    const { code, tasks, stderr } = await json("run");
    const exact = tasks["org/exact"];
    expect([code, exact], stderr).toMatchObject([
      0,
      { status: "completed", verified: true, steps: 3, changed: 6, commit: repo.git("rev-parse", "topic").trim() },
    ]);
    expect([exact.costUsd, exact.patch]).toEqual([
      expect.closeTo(0.00033, 6),
      place.at("tasks.results/org%2Fexact/changes.patch"),
    ]);
    expect(JSON.parse(readFileSync(exact.evidence, "utf8"))).toMatchObject([
      { command: "git grep -q new", passed: true },
    ]);
    const log = lines(readFileSync(exact.log, "utf8"));
    expect([log.map(({ seq }) => seq - 1), log.at(-1).type]).toEqual([[...log.keys()], "run.ended"]);
    expect([fingerprint().equals(before), existsSync(join(client.root, "escaped"))]).toEqual([true, false]);
    repo.git("checkout", "-q", "topic");
    repo.git("apply", exact.patch);
    expect(repo.read("inner/f")).toBe("\n");
    expect(["dir", "latin.txt", "b in", "x.log"].map((name) => repo.read(name, "latin1"))).toEqual([
      ...["new\n", "caf\xe9\r\nx\n", "\0\x01"],
      undefined,
    ]);
    expect(statSync(repo.at("b in")).mode & 0o100).toBe(0o100);
    source.git("apply", tasks[7].patch);
    expect(
      readFileSync(source.at("louder")).equals(
        execFileSync("tr", ["a-z", "A-Z"], { input: noise, maxBuffer: 2 ** 23 }),
      ),
    ).toBe(true);

    const calls = model.requests.length;
    const shown = await start("run", "--out", "other").done;
    expect([shown.code, model.requests.length]).toEqual([0, calls]);
    expect(shown.stdout).toMatch(
      /^TASK +STATUS.*\norg\/exact +completed +yes +6 +3 .*\n7 +completed +no .*\nall +1 +7 +5 /,
    );
    const left = () => [
      ...readdirSync(home.root).filter((name) => /^qi-/.test(name)),
      ...readdirSync(join(home.path, "projects")),
    ];
    await until(() => left().length === 0);
    expect(await home.json(["sessions", "list", "--all"])).toEqual([]);
    expect((await json("run", "--batch", "second")).tasks[7].session).not.toBe(tasks[7].session);
  },
);

fleet("a task may narrow the worker's grants and budgets, and never widen them", async () => {
  const repo = client.workspace({ ".qi/policy.toml": "[capabilities]\nnetwork = true\n" }).commit().path;
  Object.assign(scripts, {
    "case narrow": [sh("touch approved")],
    "case long": ["a", "b", "c", "d", "e"].map((name) => write(name, "")),
    "case fetch": [{ name: "fetch", args: { url: model.url } }],
  });
  const { json } = batch([
    { id: "wide", repo, prompt: "case wide", allow: ["write", "network"] },
    { id: "narrow", repo, prompt: "case narrow", allow: ["write"] },
    { id: "fetch", repo, prompt: "case fetch" },
    { id: "long", repo, prompt: "case long", max_steps: 100 },
    { id: "short", repo, prompt: "case long", maxSteps: 2 },
    { id: "ref", repo, ref: "absent", prompt: "p" },
    { id: "repo", repo: "absent", prompt: "p" },
  ]);
  const { code, tasks } = await json("run");
  expect([code, tasks]).toMatchObject([
    1,
    {
      wide: { status: "failed", steps: 0, message: expect.stringContaining("--allow network") },
      narrow: { status: "parked", reason: "denied", changed: 0 },
      fetch: { status: "parked", reason: "denied" },
      long: { status: "parked", reason: "budget", steps: 4, changed: 3 },
      short: { steps: 2 },
      ref: { status: "failed", attempts: 1, message: expect.stringContaining("no commit, tag or branch absent") },
      repo: { status: "failed", message: expect.stringContaining("does not exist") },
    },
  ]);
});

fleet("no key enters Temporal, even from a repository that holds one", async () => {
  const repo = client
    .workspace({ "settings.js": `key = "${KEY}"\n`, blob: `\0${"\n".repeat(9)}${KEY}${"\n".repeat(9)}` })
    .commit().path;
  Object.assign(scripts, {
    "case look": [sh("env; cat settings.js")],
    "case near": [sh("echo more >> settings.js")],
    "case blob": [sh("echo more >> blob")],
  });
  const { place, json } = batch(["look", "near", "blob"].map((id) => ({ id, repo, prompt: `case ${id}` })));
  const { tasks } = await json("run");
  const withheld = { status: "failed", patch: null, message: expect.stringContaining("one of the worker's keys") };
  expect(tasks).toMatchObject({ look: { status: "completed" }, near: withheld, blob: withheld });
  expect(model.requests.at(-1)?.headers.authorization).toBe(`Bearer ${KEY}`);
  expect(place.read("tasks.results/look/log.jsonl")).toContain("qi-secret");
  const holding = (text: string) =>
    execFileSync("sh", ["-c", 'grep -rlF "$0" "$1" "$2"/temporal.db* || true', text, place.path, client.root], {
      encoding: "utf8",
    });
  expect([holding("case look"), holding(KEY)]).toEqual([expect.stringContaining("temporal.db"), ""]);
});

fleet("status shows each task, cancel stops running and queued ones, and --retry starts just those again", async () => {
  const repo = client.workspace().commit().path;
  const held = gate("done");
  let waiting = 0;
  scripts["case held"] = [write("half", ""), () => ++waiting && held.turn()];
  const { start, json } = batch(["a", "b", "c"].map((id) => ({ id, repo, prompt: "case held" })));
  const statuses = async () =>
    Object.values((await json("status")).tasks)
      .map(({ status }) => status)
      .sort();
  expect(await statuses()).toEqual(["absent", "absent", "absent"]);
  const running = json("run");
  await until(() => waiting === 2);
  expect(await statuses()).toEqual(["queued", "running", "running"]);
  expect((await start("status").done).stdout).toContain(await worker.ready());
  expect((await start("cancel", "--only", "z").done).code).toBe(2);
  expect((await start("cancel").done).stdout).toBe("Told 3 tasks to stop.\n");
  const { code, tasks } = await running;
  expect([code, await statuses()]).toEqual([130, ["cancelled", "cancelled", "cancelled"]]);
  expect(
    Object.values(tasks)
      .map(({ changed }) => changed)
      .sort(),
  ).toEqual([0, 1, 1]);
  held.open();
  expect([(await json("run")).code, waiting]).toEqual([130, 2]);
  expect([(await json("run", "--retry")).code, (await json("run", "--retry")).code, waiting]).toEqual([0, 0, 5]);
});

fleet("over mutual TLS, in a namespace and a queue of its own, a worker drains on SIGTERM", async () => {
  const keys = client.workspace();
  for (const name of ["server", "client"]) {
    const subject = [
      "-subj",
      `/CN=${name}`,
      "-addext",
      `subjectAltName=DNS:${name}`,
      "-addext",
      "basicConstraints=critical,CA:FALSE",
    ];
    const kind = ["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];
    execFileSync("openssl", [...kind, ...subject, "-keyout", `${name}.k`, "-out", `${name}.crt`], {
      cwd: keys.path,
      stdio: "pipe",
    });
  }
  const terms = { key: keys.read("server.k"), cert: keys.read("server.crt"), ca: keys.read("client.crt") };
  const door = createServer({ ...terms, requestCert: true, ALPNProtocols: ["h2"] }, (socket) => {
    const inner = connect(temporal.port, "127.0.0.1").on("error", () => socket.destroy());
    socket
      .on("error", () => inner.destroy())
      .pipe(inner)
      .pipe(socket);
  });
  await once(door.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void door.close());
  const address = ["--address", `127.0.0.1:${(door.address() as { port: number }).port}`];
  const trusting = [...address, "--tls-ca", keys.at("server.crt"), "--tls-server-name", "server"];
  const secured = [...trusting, "--tls-cert", keys.at("client.crt"), "--tls-key", keys.at("client.k")];
  const server = [...secured, "--namespace", "team", "--queue", "night"];
  const [held, repo] = [gate(write("a", "")), client.workspace().commit().path];
  const own = await scripted([held.turn]);
  const { start, json } = batch(["a", "b"].map((id) => ({ id, repo, prompt: "p" })));
  expect(await start("status", ...trusting).done).toMatchObject({ code: 1, stderr: expect.stringContaining("--tls") });
  expect(await start("status", ...secured, "--namespace", "none").done).toMatchObject({ code: 2 });
  const running = start("run", "--json", ...server);
  await until(() => running.output.stderr.includes("No worker is on the queue night"));
  const draining = startWorker(ownHome(), [...server, ...own.flags, "--allow", "write", "--concurrency", "1"]);
  onTestFinished(() => void draining.child.kill("SIGKILL"));
  await until(() => own.requests.length === 1);
  draining.child.kill("SIGTERM");
  await until(() => draining.output.stderr.includes("finishing its current tasks"));
  held.open();
  expect([(await draining.done).code, draining.said("started").length]).toEqual([0, 1]);
  const { tasks } = await json("status", ...server);
  expect(
    Object.values(tasks)
      .map(({ status }) => status)
      .sort(),
  ).toEqual(["completed", "queued"]);
  // The default namespace has neither. A saved result would answer in its place.
  expect((await json("status", "--out", "unsaved")).tasks).toMatchObject({
    a: { status: "absent" },
    b: { status: "absent" },
  });
  await until(() => lines(running.output.stdout).length === 1);
  // With no worker left, the queued one is still cancelled.
  await start("cancel", ...server).done;
  expect(lines((await running.done).stdout).map(({ status }) => status)).toEqual(["completed", "cancelled"]);
});

fleet("a worker whose key is refused stops, and its task waits for another", async () => {
  const [refusing, repo] = [await scripted([httpError(401, { message: "bad key" })]), client.workspace().commit().path];
  const { start, json } = batch([{ id: "a", repo, prompt: "p" }], "--queue", "keys");
  const unfit = startWorker(ownHome(), ["--address", temporal.address, "--queue", "keys", ...refusing.flags]);
  onTestFinished(() => void unfit.child.kill("SIGKILL"));
  start("run");
  expect(await unfit.done).toMatchObject({ code: 1, stderr: expect.stringContaining("This worker has stopped") });
  expect([refusing.requests.length, (await json("status")).tasks.a.status]).toEqual([1, "queued"]);
});

fleet("qi eval run uses the fleet, within the worker's grants", async () => {
  const folder = client.workspace();
  for (const name of ["right", "wrong"]) {
    folder.write(`${name}/scenario.toml`, `version = 1\nprompt = "case ${name}"\ncheck = "sh hidden.sh"\n`);
    folder.write(`${name}/repo/answer`, "0");
    folder.write(`${name}/hidden/hidden.sh`, "grep -q 42 answer");
  }
  scripts["case right"] = [sh("echo 42 > answer")];
  const place = client.workspace();
  const evaluate = (...flags: string[]) =>
    client.qi(["eval", "run", folder.path, "--address", temporal.address, "--json", ...flags], { cwd: place.path });
  const { code, stdout, stderr } = await evaluate("--repeat", "2");
  expect([code, JSON.parse(stdout)], stderr).toMatchObject([0, { trials: 4, successes: 2, falseCompletion: 2 }]);
  expect(lines(place.read("eval.jsonl") ?? "")).toMatchObject(Array(4).fill({ model: "m", session: null }));
  expect(readdirSync(place.at("eval.jsonl.logs"))).toEqual(["wrong-1.jsonl", "wrong-2.jsonl"]);
  expect((await client.qi(["eval", "compare", "eval.jsonl", "eval.jsonl"], { cwd: place.path })).code).toBe(0);
  expect(await evaluate("--model", "x")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--model does not"),
  });
  expect(await evaluate("--allow", "network", "--repeat", "1", "--out", "wide")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("its worker does not grant"),
  });
});

test("a bad line is refused by its number before the server is called, and a file as people save it is not", async () => {
  const good = '{"id":"a","repo":"r","prompt":"p"}';
  const address = `127.0.0.1:${await freePort()}`;
  const submit = (text: string) =>
    client.qi(["fleet", "run", "t.jsonl", "--address", address], {
      cwd: client.workspace({ "t.jsonl": text }).path,
      env: { OPENAI_API_KEY: KEY },
    });
  const line = (fields: object) => JSON.stringify({ id: "b", repo: "r", prompt: "p", ...fields });
  for (const [bad, why] of [
    ["{oops", / is not JSON/],
    ["[]", /: is no object/],
    [line({ id: "A" }), / has the id A, as an earlier/],
    [line({ prompt: undefined }), /: prompt: must be given/],
    [line({ promt: "p" }), /: unknown key promt.*maxSteps/],
    [line({ repo: "--upload-pack=x" }), /: repo: must not start with -/],
    [line({ repo: "https://me:pass@example.invalid/r" }), /: repo: has a login/],
    [line({ allow: ["root"] }), /: allow/],
    [line({ maxSteps: 0 }), /: maxSteps/],
    [line({ prompt: `use ${KEY}` }), / holds a key/],
    [line({ prompt: "p".repeat(2 ** 20) }), / is over 1048576 bytes/],
  ] as const) {
    const { code, stderr } = await submit(`${good}\n\n${bad}\n`);
    expect([code, stderr]).toEqual([2, expect.stringMatching(`t.jsonl, line 3${why.source}`)]);
    expect(stderr).not.toContain(KEY);
  }
  expect((await submit("\n")).stderr).toContain("has no task");
  const saved = await submit(
    `\ufeff${good}\r\n\r\n{"ID":2,"Repo":"r","PROMPT":"p","ref":null,"Max_Steps":"3","allow":"Write"} \r\n`,
  );
  expect([saved.code, saved.stderr]).toEqual([1, expect.stringContaining(`Temporal cannot be used at ${address}`)]);
});

test("without Temporal's SDK, qi fleet prints the command that installs it beside Qi", async () => {
  const prefix = client.workspace();
  cpSync(join(ROOT, "dist"), prefix.at("lib/node_modules/qi/dist"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules/better-sqlite3"), prefix.at("lib/node_modules/better-sqlite3"));
  const bare = new Home(client.root, prefix.at("lib/node_modules/qi/dist/qi.cjs"));
  const { devDependencies, peerDependenciesMeta } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  expect(peerDependenciesMeta).toEqual({ "@temporalio/worker": { optional: true } });
  expect(await bare.qi(["fleet", "worker", "--address", "127.0.0.1:1"])).toMatchObject({
    code: 2,
    lastLine: `npm install --global --prefix ${prefix.path} @temporalio/worker@${devDependencies["@temporalio/worker"]}`,
  });
});

fleet("a task pushes one new branch to its own repository, within its worker's leave, and never again", async () => {
  const { workspace, remote } = makeClone(client);
  const other = makeClone(client).remote;
  workspace.git("checkout", "-qb", "topic");
  workspace.write("topic", "");
  workspace.commit().git("push", "-q", "origin", "topic");
  scripts["case pushes"] = [sh(`echo 'echo 3' > sum.sh; git remote set-url origin ${other.path}`), "Done."];
  const tasks = [
    { id: "pushes", repo: remote.path, ref: "topic", prompt: "case pushes", verify: "sh check.sh" },
    { id: "pr", repo: remote.path, prompt: "never asked", pr: true },
    { id: "taken", repo: remote.path, prompt: "never asked", branch: "topic" },
  ];
  const { json } = batch(tasks, "--push");
  const first = (await json("run")).tasks;
  expect(first.pushes).toMatchObject({ status: "completed", verified: true, confined: false, changed: 1 });
  const { branch, commit } = first.pushes.delivery;
  expect([branch, commit]).toEqual([expect.stringMatching(/^qi\/pushes-/), remote.git("rev-parse", branch).trim()]);
  expect([subjectsOf(remote, branch), changesOf(remote, branch)]).toEqual([
    ["case pushes", "first", "first"],
    ["M\tsum.sh"],
  ]);
  expect(first.pr).toMatchObject({ status: "failed", delivery: null, message: expect.stringContaining("--allow-pr") });
  expect(first.taken).toMatchObject({
    status: "failed",
    message: expect.stringContaining("already has the branch topic"),
  });

  // A new workflow for the same branch is what a task becomes once Temporal has forgotten it.
  const forgotten = batch([{ ...tasks[0], branch }], "--push", "--batch", "again");
  const [retried, repeated] = await Promise.all([json("run", "--retry"), forgotten.json("run")]);
  expect(retried.tasks.pushes).toEqual(first.pushes);
  expect(repeated.tasks.pushes.message).toContain("already has the branch");
  expect([branchesOf(remote), branchesOf(other)]).toEqual([["main", branch, "topic"], ["main"]]);
  expect(remote.git("rev-parse", branch).trim()).toBe(commit);
});
