import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { Header } from "tar";
import { expect, test } from "vitest";
import { mcp, qiRunnerIn, skillFile, systemOf, TEST_SERVER } from "../../support/extensions.ts";
import { withFailpoints } from "../../support/failpoints.ts";
import { type Home, until, Workspace } from "../../support/home.ts";
import { call, write } from "../../support/model.ts";
import { ownHome, run, sandboxed } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const RESOURCES = {
  skills: ["skills/greet", "greet"],
  prompts: ["hello.md", "hello"],
  agents: ["critic.md", "critic"],
  workflows: ["once.toml", "once"],
  themes: ["sea.toml", "sea"],
  mcp: ["t.toml", "t"],
};

function filesOf(version = "1.0.0", more = {}) {
  const resources = Object.entries(RESOURCES).map(([kind, [path, id]]) => ({ kind, id, path }));
  return {
    "qi-plugin.json": JSON.stringify({ schemaVersion: 1, id: "kit", version, resources, ...more }),
    "package.json": JSON.stringify({
      name: "kit",
      version,
      scripts: Object.fromEntries(
        ["prepare", "prepack", "install", "postinstall"].map((name) => [name, "touch $HOME/ran"]),
      ),
    }),
    ".gitattributes": "qi-plugin.json export-subst\nsea.toml export-ignore\n",
    "skills/greet/SKILL.md": skillFile("greet", `Greets, as of ${version}`, "Say hi.", "allowed-tools: Write\n"),
    "hello.md": "Hello $1.",
    "critic.md": skillFile("critic", "Finds fault", "Be hard."),
    "once.toml": '[[nodes]]\nid = "a"\nprompt = "Do it."\ntools = ["write", "mcp", "skill"]\nnext = "end"',
    "sea.toml": 'accent = "blue"',
    "t.toml": `command = ${JSON.stringify(TEST_SERVER[0])}\nargs = [${JSON.stringify(TEST_SERVER[1])}]`,
  };
}

/** A text is a file, and anything else a header as it is. */
function tarball(files: Record<string, string | object>) {
  const blocks = Object.entries(files).flatMap(([name, content]) => {
    const body = Buffer.from(typeof content === "string" ? content : "");
    const header = new Header({
      path: `package/${name}`,
      type: "File",
      mode: 0o644,
      size: body.length,
      ...(typeof content === "object" && content),
    });
    header.encode();
    return [header.block as Buffer, body, Buffer.alloc(-body.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

async function startRegistry() {
  const versions = new Map<string, Buffer>();
  const state = { stalls: false, served: undefined as Buffer | undefined };
  const { url, paths } = await startServer((request, response) => {
    const version = /kit-(.*)\.tgz$/.exec(request.url ?? "")?.[1];
    const bytes = state.served ?? versions.get(version ?? "");
    if (version && bytes) return state.stalls ? response.write(bytes.subarray(0, 100)) : response.end(bytes);
    if (request.url !== "/kit") return response.writeHead(404).end("{}");
    const entries = [...versions].map(([version, bytes]) => {
      const dist = {
        tarball: `${url}/kit-${version}.tgz`,
        integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}`,
      };
      return [version, { name: "kit", version, dist }];
    });
    const body = {
      name: "kit",
      "dist-tags": { latest: [...versions.keys()].at(-1) },
      versions: Object.fromEntries(entries),
    };
    return response.writeHead(200, { "cache-control": "no-store" }).end(JSON.stringify(body));
  });
  const client = () => Object.assign(ownHome(), { variables: { npm_config_registry: url } });
  return { versions, state, url, paths, client };
}

/** Every path and byte of the store and the user's lock. */
function stateOf(home: Home) {
  return execFileSync(
    "sh",
    ["-c", "find store lock.json | sort; find store lock.json -type f | sort | xargs sha256sum"],
    { cwd: join(home.path, "packages"), encoding: "utf8" },
  );
}

const stored = (home: Home) => readdirSync(join(home.path, "packages/store"));

test("npm, git and a folder give the same bytes, and none runs a script", async () => {
  const registry = await startRegistry();
  registry.versions.set("1.0.0", tarball(filesOf()));
  const home = registry.client();
  const source = home.workspace(filesOf()).commit();
  const [qi, commit] = [qiRunnerIn(home, home.workspace()), source.git("rev-parse", "HEAD").trim()];
  const digests = new Set();
  for (const [given, resolved] of [
    ["npm:kit@1.0.0", "kit@1.0.0"],
    [`git:file://${source.path}#${commit.slice(0, 10)}`, `file://${source.path}#${commit}`],
    [`local:${source.path}`, source.path],
  ]) {
    const [installed] = JSON.parse(await qi("install", given, "--json"));
    expect(installed).toMatchObject({ id: "kit", version: "1.0.0", status: "installed", source: { resolved } });
    expect(stored(home)).toEqual([installed.source.digest]);
    digests.add(installed.source.digest);
    const { resources } = JSON.parse(await qi("extensions", "--json"));
    expect(resources.filter((each) => each.package === "kit").map(({ kind }) => kind)).toEqual(Object.keys(RESOURCES));
    await qi("install", "remove", "kit");
    expect(stored(home)).toEqual([]);
  }
  expect([digests.size, existsSync(join(home.env.HOME, "ran"))]).toEqual([1, false]);
});

sandboxed("all that a package carries can be used, and none of it grants anything", async () => {
  const home = ownHome();
  const workspace = home.workspace();
  const qi = qiRunnerIn(home, workspace);
  await qi("install", `local:${home.workspace(filesOf()).path}`);
  const turns = [[call("skill", { name: "greet" }), write("m", ""), mcp("t", "run")], "no"];
  const { outcomes, model, of } = await run(home, workspace, turns, ["--allow", "delegate"], {
    command: ["workflow", "run", "once", "/hello you"],
  });
  expect(of("run.started")[0].prompt).toBe("Hello you.");
  expect(systemOf(model)).toMatch(/- greet: Greets.*- critic: Finds fault/s);
  expect(outcomes).toEqual(["completed", expect.stringMatching(/^denied/), "failed NOT_FOUND"]);
  expect(await qi("mcp", "bind", "t")).toContain("1 of 1 bound");
});

test("a package's server gets a variable of the user's only when they name it", async () => {
  const home = ownHome();
  const heard: unknown[] = [];
  const server = await startServer((request, response) => {
    heard.push(request.headers["x-t"]);
    response.writeHead(500).end();
  });
  const source = home.workspace({
    ...filesOf(),
    "t.toml": `url = "${server.url}"\n[headers]\nX-T = "\${CLOUD_SECRET}"`,
  });
  home.variables = { CLOUD_SECRET: "cloud-secret-0123" };
  await home.qi(["install", `local:${source.path}`]);
  const cwd = home.workspace().path;
  const { code, lastLine } = await home.qi(["mcp", "bind", "t"], { cwd });
  expect([code, lastLine, heard]).toEqual([2, expect.stringContaining("refresh t --env CLOUD_SECRET"), []]);
  await home.qi(["mcp", "refresh", "t", "--env", "CLOUD_SECRET"], { cwd });
  expect(heard).toContain("cloud-secret-0123");
});

test("an update fetches from no source but the one that was trusted, and a sweep spares the user's own", async () => {
  const home = ownHome();
  const workspace = home.workspace();
  const qi = qiRunnerIn(home, workspace);
  await qi("install", `local:${home.workspace(filesOf("0.1.0", { id: "mine" })).path}`);
  rmSync(join(home.path, "packages/users"), { recursive: true });
  await qi("install", `local:${home.workspace(filesOf()).path}`, "--scope", "project");
  expect(stored(home)).toHaveLength(2);
  const lock = JSON.parse(workspace.read(".qi/packages.lock.json") ?? "");
  lock.packages.kit.source.specifier = home.workspace(filesOf("6.6.6")).path;
  workspace.write(".qi/packages.lock.json", JSON.stringify(lock));
  await qi("install");
  expect((await home.qi(["install", "update", "kit"], { cwd: workspace.path })).lastLine).toContain("two sources");
});

test("a teammate gets the bytes that the lock names, or nothing, and an update moves the lock", async () => {
  const registry = await startRegistry();
  registry.versions.set("1.0.0", tarball(filesOf()));
  const [mine, theirs, unlucky] = [registry.client(), registry.client(), registry.client()];
  const workspace = mine.workspace();
  await qiRunnerIn(mine, workspace)("install", "npm:kit@^1.0.0", "--scope", "project");
  const lock = workspace.read(".qi/packages.lock.json") ?? "";
  expect([readdirSync(workspace.at(".qi")), lock.includes(registry.url)]).toEqual([["packages.lock.json"], false]);
  registry.versions.set("1.1.0", tarball(filesOf("1.1.0")));
  const clone = theirs.workspace({ ".qi/packages.lock.json": lock });
  expect((await theirs.qi(["skills"], { cwd: clone.path })).stderr).toContain("packages.lock.json is not trusted");
  await qiRunnerIn(theirs, clone)("install");
  expect([stored(theirs), clone.read(".qi/packages.lock.json")]).toEqual([stored(mine), lock]);
  new Workspace(join(theirs.path, "packages/store", stored(theirs)[0] ?? ""), { "skills/greet/SKILL.md": "damaged" });
  await qiRunnerIn(theirs, clone)("install");
  expect(await qiRunnerIn(theirs, clone)("skills")).toContain("as of 1.0.0");

  await qiRunnerIn(mine, workspace)("install", "update");
  expect([await qiRunnerIn(mine, workspace)("skills"), stored(mine).length]).toEqual([
    expect.stringContaining("as of 1.1.0"),
    1,
  ]);

  registry.versions.set("1.0.0", tarball({ ...filesOf(), "hello.md": "Swapped." }));
  const swapped = await unlucky.qi(["install"], { cwd: clone.path });
  expect([swapped.code, swapped.stderr, stored(unlucky)]).toEqual([
    1,
    expect.stringContaining("does not have the bytes that the lock names"),
    [],
  ]);
});

test("a branch is locked to its commit, which a teammate still gets after it has moved", async () => {
  const [mine, theirs] = [ownHome(), ownHome()];
  const [source, workspace] = [mine.workspace(filesOf()).commit(), mine.workspace()];
  await qiRunnerIn(mine, workspace)("install", `git:${source.path}#main`, "--scope", "project");
  new Workspace(source.path, filesOf("2.0.0")).commit();
  await qiRunnerIn(theirs, workspace)("install");
  expect(stored(theirs)).toEqual(stored(mine));
  expect(await qiRunnerIn(theirs, workspace)("install", "update", "kit")).toMatch(/kit +2\.0\.0 +project +updated/);
  expect(await qiRunnerIn(mine, workspace)("install", "list")).toMatch(/kit +2\.0\.0 +project +not trusted/);
});

test("an install that is cancelled or killed leaves the store as it was", async () => {
  const registry = await startRegistry();
  registry.versions.set("1.0.0", tarball(filesOf())).set("2.0.0", tarball(filesOf("2.0.0")));
  const home = registry.client();
  const qi = qiRunnerIn(home, home.workspace());
  await qi("install", "npm:kit@1.0.0");
  const before = stateOf(home);
  registry.state.stalls = true;
  for (const signal of ["SIGINT", "SIGKILL"] as const) {
    registry.paths.length = 0;
    const { child, done } = home.start(["install", "npm:kit@2.0.0"]);
    await until(() => registry.paths.includes("/kit-2.0.0.tgz"));
    child.kill(signal);
    expect([(await done).code, stateOf(home)]).toEqual([signal === "SIGINT" ? 130 : null, before]);
  }
  registry.state.stalls = false;
  const dying = await withFailpoints(home, {
    "after a package's file is written": () => {
      if (globalThis.hasWrittenOne) process.kill(process.pid, "SIGKILL");
      globalThis.hasWrittenOne = true;
    },
  });
  const midway = await dying.qi(["install", "npm:kit@2.0.0"], { env: home.variables });
  expect([midway.code, stateOf(home)]).toEqual([null, before]);
  expect(await qi("install", "npm:kit@2.0.0")).toContain("2.0.0");
  expect(readdirSync(join(home.path, "packages"))).not.toContain("staging");
});

test("an archive that is not the registry's, or that has a link or a way out, is refused", async () => {
  const registry = await startRegistry();
  const home = registry.client();
  for (const [index, [more, message]] of (
    [
      [{ "../../../../out": "x" }, /leads out of the package/],
      [{ link: { type: "SymbolicLink", linkpath: "/etc" } }, /"link" is a link/],
      [{ link: { type: "Link", linkpath: "package/hello.md" } }, /"link" is a link/],
      [{ "HELLO.md": "x" }, /twice, if letter case is ignored/],
    ] as const
  ).entries()) {
    registry.versions.set(`1.0.${index}`, tarball({ ...filesOf(`1.0.${index}`), ...more }));
    const { code, stderr } = await home.qi(["install", `npm:kit@1.0.${index}`]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  }
  registry.versions.set("2.0.0", tarball(filesOf("2.0.0")));
  registry.state.served = tarball(filesOf("6.6.6"));
  expect((await home.qi(["install", "npm:kit@2.0.0"])).stderr).toContain("EINTEGRITY");
  expect(stored(home)).toEqual([]);
});

test("a package that is not declarations only, or has a mistake, is refused with the cause", async () => {
  const home = ownHome();
  const refusal = async (source: string, ...more: string[]) => {
    const { code, stderr } = await home.qi(["install", source, ...more], { cwd: workspace.path });
    expect(code, stderr).toBe(2);
    return stderr;
  };
  const workspace = home.workspace();
  for (const [files, message] of [
    ...["main", "module", "bin", "scripts", "Capabilities", "authority"].map(
      (key) => [filesOf("1", { [key]: "x" }), `has the key ${key}`] as const,
    ),
    [filesOf("1", { schemaVersion: 2 }), "needs a newer Qi"],
    [filesOf("1", { resources: [{ kind: "prompts", id: "x", path: "../x.md" }] }), "must be a path inside the package"],
    [filesOf("1", { resources: [{ kind: "skills", id: "x", path: "x" }] }), "no such skill"],
    [{ ...filesOf(), big: Buffer.alloc(2 ** 21 + 1) }, '"big" is over 2 MiB'],
    [{ ...filesOf(), "t.toml": 'command = "x"\nbind = ["*"]' }, "t.toml: unknown key bind"],
    [{ ...filesOf(), "sea.toml": 'accent = "\\u001b[8m"' }, "sea.toml: accent"],
    [{ a: "" }, "has no qi-plugin.json"],
  ] as const)
    expect(await refusal(`local:${home.workspace(files).path}`)).toContain(message);
  const source = home.workspace(filesOf());
  symlinkSync(home.workspace().path, workspace.at(".qi"));
  expect(await refusal(`local:${source.path}`, "--scope", "project")).toContain(".qi is a link");
  symlinkSync("/etc/passwd", source.at("link"));
  expect(await refusal(`git:${source.commit().path}`)).toContain('"link" is a link');
  expect(await refusal(`git:${source.path}#nowhere`)).toContain("has no commit, tag or branch nowhere");
  expect(await refusal("npm:kit@file:..")).toContain("not a name and a version");
  expect(await refusal("git:https://me:token@example.invalid/r")).toContain("credential helper");
  expect(await refusal("kit")).toContain("Give npm:NAME@VERSION");
  expect(stored(home)).toEqual([]);
});
