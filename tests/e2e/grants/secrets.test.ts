import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Home, Workspace } from "../../support/home.ts";
import { call, edit, httpError, read, sh, write } from "../../support/model.ts";
import { fileHome, ownHome, run, sandboxed, scripted } from "../../support/qi.ts";

const home = fileHome("/var/tmp");
const TOKEN = "canary-7f3a91";
const KEY = "sk-canary-provider-0a1b2c3d4e5f";

/** All that was sent, stored, shown or exported, and every service's environment. */
async function traces(own: Home, ran, secret: string) {
  const shown = [
    ["log", ran.session, "--json"],
    ["sessions", "export", ran.session],
    ["diff", ran.session],
    ["services", "logs"],
  ];
  const printed = await Promise.all(shown.map((args) => own.qi(args)));
  const environments = Object.values(await own.pids()).map((pid) => readFileSync(`/proc/${pid}/environ`, "latin1"));
  const stores = readdirSync(join(own.path, "projects")).map((project) =>
    join(own.path, "projects", project, "snapshots"),
  );
  const objects = stores.map(
    (store) => spawnSync("git", ["--git-dir", store, "cat-file", "--batch-all-objects", "--batch"]).stdout,
  );
  const places = {
    requests: JSON.stringify(ran.model.requests.map(({ body }) => body)),
    output: ran.stdout + ran.stderr,
    commands: JSON.stringify(printed),
    environments: environments.join(),
    snapshots: objects.join(),
  };
  const found = Object.entries(places).flatMap(([name, text]) => (text.includes(secret) ? name : []));
  return [...found, ...own.filesHolding(secret).split("\n").filter(Boolean)];
}

sandboxed("without a grant, no tool shows a sensitive file or the provider's key", async () => {
  const workspace = home.workspace({ ".env.example": "TOKEN=example\n", "keys/id_rsa": TOKEN }).commit();
  workspace.write(".env", `TOKEN=${TOKEN}\n`);
  workspace.write("app/.ENV.Production", `TOKEN=${TOKEN}\n`);
  symlinkSync(".env", workspace.at("innocent"));
  const refused = [
    read(".env"),
    read("innocent"),
    read("app/.ENV.Production"),
    call("grep", { pattern: "TOKEN", path: ".env" }),
    call("git", { operation: "blame", path: "keys/id_rsa" }),
    edit(".env", "TOKEN=x", "y"),
    write(".env", ""),
    call("move", { from: ".env", to: "notes.txt" }),
    call("move", { from: "app", to: "node_modules" }),
    call("remove", { path: ".env" }),
  ];
  const blob = workspace.git("rev-parse", "HEAD:keys/id_rsa").trim();
  const open = [
    call("grep", { pattern: "TOKEN|canary" }),
    call("find", { glob: "*env*" }),
    call("git", { operation: "show" }),
    call("git", { operation: "show", ref: blob }),
    sh("cat .env innocent app/.ENV*; grep -r TOKEN . --exclude-dir=.git; env; cat /proc/*/environ; touch made"),
  ];
  const ran = await run(home, workspace, [refused, open, "ok"], ["--allow", "write,execute"], {
    env: { QI_API_KEY: KEY },
    command: ["run", "look at @.env"],
  });
  expect(ran.outcomes.slice(0, refused.length)).toEqual(refused.map(() => "denied SENSITIVE_PATH"));
  const [found, names, shown] = ran.model.results().slice(refused.length);
  expect([found, names]).toEqual([".env.example:1:TOKEN=example", ".env\n.env.example"]);
  expect(shown).toMatch(/\+TOKEN=example.*left out.*keys\/id_rsa/s);
  expect(ran.stderr).toContain("wanted by a call: --reveal .env");
  expect(ran.model.requests[0].headers.authorization).toBe(`Bearer ${KEY}`);
  expect([await traces(home, ran, TOKEN), await traces(home, ran, KEY)]).toEqual([[], []]);
});

test("a granted file reads exactly, the grant is for that file alone, and a denied edit names it", async () => {
  const text = `\ufeffTOKEN=granted-91b2\r\nSECRET="a b"\r\n`;
  const workspace = home.workspace({ ".env": text, "sub/.env": text });
  const first = await run(home, workspace, [edit(".env", "a b", "c"), "ok"], ["--allow", "write"]);
  expect([first.code, first.result.next]).toEqual([3, `qi resume ${first.session} --reveal .env`]);
  const turns = [[read(".env"), read("sub/.env"), call("grep", { pattern: "91b2" })], edit(".env", "a b", "c"), "ok"];
  const second = await run(home, workspace, turns, [], { command: first.result.next.split(" ").slice(1) });
  expect(second.outcomes).toEqual(["completed", "denied SENSITIVE_PATH", "completed", "completed"]);
  expect(second.model.results()[1]).toBe(text);
  expect(second.model.results()[3]).toMatch(/^\.env:1:[^\n]*$/);
  expect(workspace.read(".env")).toBe(text.replace("a b", "c"));
});

for (const how of ["the environment", "qi login"]) {
  sandboxed(`a key from ${how} is masked wherever it turns up, and the guard says so`, async () => {
    const own = ownHome();
    const code = `const key = "${KEY}";\nconst n = 1;\n`;
    const workspace = own.workspace({ "config.js": code, long: `key ${"x".repeat(298 - KEY.length)}${KEY}` });
    const turns = [
      [
        read("config.js"),
        call("grep", { pattern: "key" }),
        sh("cat $(yes config.js | head -2000); cp config.js copy.js; echo $ALIAS > alias"),
      ],
      ({ body }) => write("config.js", body.messages.find(({ role }) => role === "tool").content),
      [edit("config.js", "n = 1", "n = 2"), write("other.js", "2"), sh("true")],
      `The key is ${KEY}.`,
    ];
    const model = await scripted([]);
    own.configure(`[providers.mine]\nbase_url = "${model.url}"\napi_key_env = "MINE"\n`);
    if (how === "qi login") expect((await own.qi(["login", "mine"], { input: `${KEY}\r\n` })).code).toBe(0);
    const ran = await run(own, workspace, turns, ["--allow", "write,execute"], {
      env: how === "qi login" ? { ALIAS: KEY } : { MINE: KEY, ALIAS: KEY },
      command: ["run", `my key is ${KEY}`],
    });
    expect(ran.outcomes).toEqual([
      "completed",
      "completed",
      "completed",
      "failed MASKED_TEXT",
      "completed",
      "completed",
      "completed",
    ]);
    expect(ran.model.results()[0]).toMatch(/^const key = "\[qi-secret:\w{8}\]";\nconst n = 1;\n$/);
    expect(workspace.read("config.js")).toBe(code.replace("n = 1", "n = 2"));
    expect(workspace.read("alias")).toBe("\n");
    expect(ran.of("secret.masked").map(({ count }) => count)).toEqual([1, 1, 2, 2000, 1, 1]);
    expect((await own.qi(["diff", ran.session])).stdout).not.toContain(KEY);
    expect([(await own.qi(["undo", ran.session])).code, workspace.read("config.js")]).toEqual([0, code]);
    expect(await traces(own, ran, KEY.slice(0, -4))).toEqual([]);
    expect((await own.json(["audit", ran.session])).problems).toEqual([]);
  });
}

test("a placeholder for a key is not masked", async () => {
  const { model } = await run(home, home.workspace({ a: "lm-studio" }), [read("a"), "ok"], [], {
    env: { QI_API_KEY: "lm-studio" },
  });
  expect(model.results()).toEqual(["lm-studio"]);
});

test("a login outlasts the services, goes only to its origin, and ends with a logout", async () => {
  const own = ownHome();
  const cwd = own.workspace().path;
  const elsewhere = await scripted([httpError(401, { message: "who?" })]);
  const redirect = {
    raw: (response) => response.writeHead(307, { location: `${elsewhere.url}/chat/completions` }).end(),
  };
  const model = await scripted(["ok", redirect, "ok"]);
  const configure = (url: string) =>
    own.configure(`model = "m"\n[providers.mine]\nbase_url = "${url}"\napi_key_env = "MINE"\n`);
  const go = (flags: string[] = [], env = {}) => own.qi(["run", "x", ...flags], { cwd, env });
  configure(model.url);
  expect((await go()).stderr).toContain("qi login mine");
  expect((await own.qi(["login"], { input: "two words" })).code).toBe(2);
  expect((await own.qi(["login"], { input: "\n" })).code).toBe(2);
  expect((await own.qi(["login"], { input: `\ufeff"${KEY}"\nuser: me\n` })).stdout).toContain(
    new URL(model.url).origin,
  );
  await own.qi(["services", "stop"]);
  expect(await own.json(["login", "--list"])).toEqual([{ provider: "mine", origin: new URL(model.url).origin }]);
  expect([(await go()).code, model.requests[0].headers.authorization]).toEqual([0, `Bearer ${KEY}`]);

  expect([(await go()).code, elsewhere.requests]).toEqual([1, []]);
  const flagged = await go(["--base-url", elsewhere.url], { MINE: "canary-from-the-environment" });
  expect([flagged.code, elsewhere.requests[0].headers.authorization]).toEqual([3, undefined]);
  expect(flagged.stderr).toContain(`is for ${new URL(model.url).origin} alone`);
  configure(elsewhere.url);
  expect([(await go()).code, elsewhere.requests.length]).toEqual([2, 1]);

  configure(model.url);
  expect((await own.qi(["logout", "other"])).code).toBe(2);
  expect((await own.qi(["logout", "mine"])).code).toBe(0);
  expect([(await go()).code, await own.json(["login", "--list"]), own.filesHolding(KEY)]).toEqual([2, [], ""]);
});

test("another provider's key does not follow --base-url", async () => {
  const { model } = await run(home, home.workspace(), ["ok"], [], { env: { OPENAI_API_KEY: KEY } });
  expect(model.requests[0].headers.authorization).toBeUndefined();
});

test("the secrets in files of settings that are neither tracked nor ignored are masked", async () => {
  const workspace = home.workspace({ "fixture.json": '{"password":"Qr4Vb8Nn2Xc6"}' }).commit();
  workspace.write("terraform.tfvars", 'db_password = "Tf9xQ2mLp7Zr"\n');
  workspace.write("client_secret_1.json", '{"client_secret":"Gx7Lp2Qw9Zm4Kt8R"}');
  const calls = [call("grep", { pattern: "password|secret" }), read("terraform.tfvars")];
  const told = (await run(home, workspace, [calls, "done"])).model.results().join("\n");
  expect(told).toMatch(/client_secret.*qi-secret.*Qr4Vb8Nn2Xc6.*db_password.*qi-secret/s);
  expect(told).not.toMatch(/Tf9xQ2mLp7Zr|Gx7Lp2Qw9Zm4Kt8R/);
});

test("words in a file that may be new source read exactly, and in an ignored file they are masked", async () => {
  const workspace = home.workspace({ ".gitignore": "local.json" }).commit();
  const labels = { forgotPassword: "Passwort vergessen?", token: "color.primary.500", secret: "my-app-tls-v2" };
  workspace.write("de.json", JSON.stringify(labels));
  workspace.write("local.json", '{"password":"correct-horse-battery"}');
  workspace.write("draft.json", '{"password":"Summer2024!x"}');
  const { model } = await run(home, workspace, [
    ["de.json", "local.json", "draft.json"].map((name) => read(name)),
    "done",
  ]);
  const masked = expect.stringContaining("qi-secret");
  expect(model.results()).toEqual([expect.stringContaining(JSON.stringify(labels)), masked, masked]);
});

sandboxed("a secret that a command copied into a tracked file is still masked in the next Run", async () => {
  for (const hasCommit of [true, false]) {
    const workspace = home.workspace({ ".gitignore": "local.json", "built.js": "" });
    if (hasCommit) workspace.commit();
    else workspace.git("init", "-q");
    workspace.write("local.json", '{"password":"Qr4Vb8Nn2Xc6"}');
    const flags = ["--allow", "write,execute"];
    await run(home, workspace, [sh("cat local.json > built.js && git add built.js"), "done"], flags);
    const command = ["run", "look", "--continue"];
    const { model } = await run(home, workspace, [[read("built.js"), read("local.json")], "done"], flags, { command });
    expect(model.results().slice(-2)).toEqual(Array(2).fill(expect.stringContaining("qi-secret")));
  }
});

sandboxed(
  "a secret that a command copied into a tracked file is masked in other Sessions and in worktrees",
  async () => {
    const fake = `ghp_${"a1B2c3".repeat(6)}`;
    const workspace = home.workspace({ ".gitignore": "local.json", "built.js": "", "a.js": "Pk7Ws3Lm9Zt2\n" }).commit();
    workspace.write("local.json", '{"password":"Qr4Vb8Nn2Xc6","token":"Pk7Ws3Lm9Zt2"}');
    const flags = ["--allow", "write,execute"];
    const copy = sh(`cat local.json > built.js && echo ${fake} >> a.js && git commit -qam built`);
    const { outcomes } = await run(home, workspace, [copy, "done"], flags);
    expect(outcomes).toEqual(["completed"]);
    workspace.write("built.js", `${workspace.read("built.js")}\n// The user's.\n`);
    for (const more of [[], ["--worktree"]]) {
      const turns = [[read("built.js"), read("a.js"), sh("git show")], "done"];
      const [built, source, shown] = (await run(home, workspace, turns, [...flags, ...more])).model.results();
      expect(built + shown).not.toContain("Qr4Vb8Nn2Xc6");
      expect([built, shown]).toEqual(Array(2).fill(expect.stringContaining("qi-secret")));
      expect(source).toMatch(new RegExp(`Pk7Ws3Lm9Zt2.*${fake}`, "s"));
    }
  },
);

sandboxed("a copied secret is masked in a Session above its own, and moved source still reads exactly", async () => {
  const top = home.workspace({ ".gitignore": "local.json", "pkg/built.js": "", "pkg/a.js": "Pk7Ws3Lm9Zt2\n" }).commit();
  top.write("pkg/local.json", '{"password":"Qr4Vb8Nn2Xc6","token":"Pk7Ws3Lm9Zt2"}');
  const turns = [sh("cat local.json > built.js && git mv a.js b.js"), "done"];
  await run(home, new Workspace(top.at("pkg"), {}), turns, ["--allow", "write,execute"]);
  const [built, moved] = (await run(home, top, [[read("pkg/built.js"), read("pkg/b.js")], "done"])).model.results();
  expect([built, moved]).toEqual([
    expect.stringContaining('"password":"[qi-secret'),
    expect.stringContaining("Pk7Ws3Lm9Zt2"),
  ]);
});

sandboxed("a copied secret stays masked once another Session has moved its file", async () => {
  const top = home.workspace({ ".gitignore": "local.json", "pkg/built.js": "" }).commit();
  top.write("pkg/local.json", '{"password":"Qr4Vb8Nn2Xc6"}');
  const flags = ["--allow", "write,execute"];
  await run(home, new Workspace(top.at("pkg"), {}), [sh("cat local.json > built.js"), "done"], flags);
  await run(home, top, [sh("git mv pkg/built.js pkg/moved.js"), "done"], flags);
  expect((await run(home, top, [read("pkg/moved.js"), "done"])).model.results()[0]).toContain("[qi-secret");
});

sandboxed("a secret with a backslash is masked in the name of a test", async () => {
  const secret = String.raw`Qr4Vb8\Nn2Xc6`;
  const named = `require("node:test")("logs in as " + process.env.DB_PASSWORD, () => { throw new Error("no"); });`;
  const workspace = home.workspace({ "a.test.js": named }).commit();
  const flags = ["--allow", "write", "--verify", "node --test", "--pass-env", "DB_PASSWORD"];
  const { result } = await run(home, workspace, [write("b", "1"), "done"], flags, { env: { DB_PASSWORD: secret } });
  expect(result.checks[0].failing).toEqual([expect.stringContaining("logs in as [qi-secret")]);
});
