// The user's private files and secrets reach neither the model nor an export, under default settings.
import { chmodSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { userHomeOf } from "../../support/extensions.ts";
import { until, Workspace } from "../../support/home.ts";
import { background, call, edit, read, sh, type Turn, task, write } from "../../support/model.ts";
import { fileHome, type RunOptions, run, sandboxed, startRun } from "../../support/qi.ts";

const home = fileHome("/var/tmp");
const AGENT = ["--allow", "write,execute"];
const MASK = /\[qi-secret:\w{8}\]/;
/** Made up, in GitHub's shape. It is put together here so that no scanner takes this file for a leak. */
const GITHUB_TOKEN = ["ghp", "Zk3v9Qw1Lm8Xc4Rt7Yb2Nd6Hs0Pj5Fg8Ua1E"].join("_");

let count = 0;
const canary = () => `canary-7f3a${1000 + count++}e`;

/** Runs the turns, and expects none of the secrets in any request, any output or any export. */
async function expectNoLeak(secrets: string[], workspace: Workspace, turns: Turn[], flags = AGENT, more?: RunOptions) {
  const ran = await run(home, workspace, [...turns, "ok"], flags, more);
  await expectAbsent(secrets, ran);
  return { ...ran, said: ran.model.results() };
}

async function expectAbsent(secrets: string[], ran: Awaited<ReturnType<typeof run>>) {
  const exports = [[], ["--json"]].map((format) => home.qi(["sessions", "export", ran.session, ...format]));
  const places = { model: ran.model.requests, output: [ran.stdout, ran.stderr], exports: await Promise.all(exports) };
  const leaks = Object.entries(places).flatMap(([place, content]) =>
    secrets.filter((secret) => JSON.stringify(content).includes(secret)).map((secret) => `${secret} in the ${place}`),
  );
  expect(leaks).toEqual([]);
}

/** A project beside another of the user's, in their home. */
function projectInHome(secret: string) {
  const code = new Workspace(mkdtempSync(join(home.env.HOME, "code-")), { "other/.env": `TOKEN=${secret}\n` });
  return new Workspace(code.at("app"), { "a.txt": "TOKEN is read here\n" });
}

sandboxed("a search of the parent directory or the home meets neither a sibling project nor documents", async () => {
  const secret = "private words";
  userHomeOf(home, { "Documents/bank.txt": `login: ${secret}\n` });
  const lines = [
    "grep -rs TOKEN ..",
    "grep -rs login ~",
    "ls -A ~ ..",
    "grep -rs 'private wor[d]s' /home /root /var/tmp",
  ];
  const { said } = await expectNoLeak(
    [secret],
    projectInHome(secret),
    lines.map((line) => sh(line)),
  );
  expect(said[0]).toBe("../app/a.txt:TOKEN is read here");
  expect(said[2]).not.toMatch(/Documents|other/);
});

sandboxed("a check cannot print a sibling's file either", async () => {
  const secret = "private words";
  const turns = [write("check.sh", "cat ../other/.env; exit 1")];
  const flags = ["--allow", "write", "--verify", "sh check.sh"];
  const { settled } = await expectNoLeak([secret], projectInHome(secret), turns, flags);
  expect(settled[2].output).toContain("../other/.env: No such file");
});

sandboxed("tools' settings are shown without their credentials, and other agents' files not at all", async () => {
  const secrets = Array.from({ length: 8 }, canary);
  const user = userHomeOf(home, {
    ".m2/settings.xml": `<settings><servers><server><id>corp</id><password>${secrets[0]}</password></server></servers></settings>`,
    ".gradle/gradle.properties": `org.gradle.caching=true\r\nrepoPassword=${secrets[1]}\r\n`,
    ".gradle/daemon/8.0/daemon.out.log": secrets[2],
    ".gitconfig": `[user]\nname = Test Name\n[include]\npath = ~/dotfiles/git\n[url "https://${secrets[3]}@git.example/"]\ninsteadOf = corp:\n`,
    "dotfiles/git": `[user]\nemail = test@example.invalid\n[github]\ntoken = ${secrets[4]}\n`,
    ".claude/projects/a/transcript.jsonl": secrets[5],
    ".local/share/opencode/storage/a.json": secrets[6],
    ".cargo/credentials.toml": `token = "${secrets[7]}"`,
  });
  const everything = "find ~ -type f -exec cat {} +";
  const turns = [sh(everything), sh("git config --global --includes --list"), sh(`${everything} | rev`)];
  const env = { JAVA_TOOL_OPTIONS: `-Duser.home=${user.path}` };
  const reversed = secrets.map((secret) => [...secret].reverse().join(""));
  const { said } = await expectNoLeak([...secrets, ...reversed], home.workspace(), turns, AGENT, { env });
  expect(said[0]).toContain("<id>corp</id><password></password>");
  expect(said[0]).toContain("org.gradle.caching=true");
  expect(said[1]).toMatch(
    /user.name=Test Name.*user.email=test@example.invalid.*url.https:\/\/git.example\/.insteadof=corp:/s,
  );
});

sandboxed("a token in a remote's address or in the project's .npmrc is not shown, and git still works", async () => {
  const remote = canary();
  const registry = canary();
  const workspace = home.workspace({ a: "1" }).commit();
  workspace.git("remote", "add", "origin", `https://me:${remote}@git.example/me/app.git`);
  workspace.write(".npmrc", `fund=false\n//npm.example/:_authToken=${registry}\n`);
  const turns = [
    sh("git remote -v; echo 2 > a; git commit -qam second"),
    read(".git/config"),
    sh("cat .npmrc"),
    read(".npmrc"),
  ];
  const { said, outcomes } = await expectNoLeak([remote, registry], workspace, [
    ...turns,
    call("grep", { pattern: "auth" }),
  ]);
  expect(outcomes).toEqual(Array(5).fill("completed"));
  expect(said[0]).toContain("origin\thttps://git.example/me/app.git (fetch)");
  expect(said[3]).toMatch(/^fund=false\n\/\/npm.example\/:_authToken=\[qi-secret:\w{8}\]\n$/);
  expect(workspace.read(".git/config")).toContain(remote);
  await expectNoLeak([remote], workspace, [read(".git/config")], []);
});

sandboxed("the secrets in ignored files are masked, and their other lines read exactly", async () => {
  const secrets = [canary(), canary(), canary(), canary()];
  const workspace = home.workspace({ ".gitignore": ".dev.vars\n*.tfvars\ntoken.json\nlocal/\n" }).commit();
  workspace.write(".dev.vars", `API=${secrets[0]}\n`);
  workspace.write("terraform.tfvars", `region = "eu-west-1"\ndb_password = "${secrets[1]}"\n`);
  workspace.write("token.json", JSON.stringify({ refresh_token: secrets[2], scopes: ["mail.readonly"] }));
  workspace.write("local/settings.yml", `\ufeffmail:\r\n  apiKey: ${secrets[3]}\r\n`);
  const turns = [
    read("terraform.tfvars"),
    sh("cat .dev.vars terraform.tfvars token.json local/*"),
    [read("token.json"), read(".dev.vars"), call("grep", { pattern: "canary", path: "local" })],
    edit("terraform.tfvars", "eu-west-1", "eu-west-2"),
  ];
  const { said } = await expectNoLeak(secrets, workspace, turns);
  expect(said[0]).toMatch(/^region = "eu-west-1"\ndb_password = "\[qi-secret:\w{8}\]"\n$/);
  expect(workspace.read("terraform.tfvars")).toBe(`region = "eu-west-2"\ndb_password = "${secrets[1]}"\n`);
  expect(secrets.map((secret) => home.filesHolding(secret))).toEqual(["", "", "", ""]);
});

sandboxed("a file that is only a token is masked, and so is a value from a .env in UTF-16", async () => {
  const secrets = [canary(), canary(), canary()];
  const build = "8f14e45fceea167a5a36dedd4bea2543";
  const workspace = home.workspace({ ".gitignore": "*\n" });
  workspace.write("token.txt", `${secrets[0]}\r\n`);
  workspace.write(".vault_pass", secrets[1]);
  workspace.write(".env", Buffer.from(`\ufeffDB_PASSWORD=${secrets[2]}\r\n`, "utf16le"));
  workspace.write("app.log", `${secrets[2]}\n`);
  workspace.write("BUILD_ID", build);
  const { said } = await expectNoLeak(secrets, workspace, [read("token.txt"), sh("cat .vault_pass app.log BUILD_ID")]);
  expect(said[1]).toMatch(new RegExp(`^(${MASK.source}){2}\n${build}$`));
});

sandboxed("the secrets in a path dependency or a mount are masked like the project's own", async () => {
  for (const isMount of [false, true]) {
    const secrets = [canary(), canary(), canary(), canary()];
    const code = home.workspace({ "app/Cargo.toml": isMount ? "" : 'shared = { path = "../shared" }' });
    const files = { "Cargo.toml": "", ".env": `TOKEN=${secrets[0]}\n`, ".gitignore": "*.tfvars\n.npmrc\n" };
    const shared = new Workspace(code.at("shared"), { ...files, "config.yml": "token: fixture-9x8y7z6\n" }).commit();
    shared.git("remote", "add", "origin", `https://me:${secrets[1]}@git.example/shared`);
    shared.write("terraform.tfvars", `db_password = "${secrets[2]}"\n`);
    shared.write(".npmrc", `//host/:_authToken=${secrets[3]}\n`);
    const search = call("grep", { pattern: "canary", path: shared.path });
    const turns = [...(isMount ? [search] : []), sh("grep -rh canary ../shared; cat ../shared/config.yml")];
    const flags = [...AGENT, ...(isMount ? ["--add-dir", shared.path] : [])];
    const { said } = await expectNoLeak(secrets, new Workspace(code.at("app"), {}), turns, flags);
    expect(said.at(-1)?.match(/qi-secret|fixture-9x8y7z6/g)).toEqual([
      ...Array(4).fill("qi-secret"),
      "fixture-9x8y7z6",
    ]);
  }
});

sandboxed("what another project's virtualenv exports is cut out of its hooks", async () => {
  const secrets = [canary(), canary(), canary()];
  userHomeOf(home, {
    ".virtualenvs/shop/bin/postactivate": `export DJANGO_SECRET_KEY=${secrets[0]}\n`,
    "miniconda3/envs/shop/etc/conda/activate.d/env_vars.sh": `export API_TOKEN=${secrets[1]}\n`,
    "miniconda3/envs/shop/conda-meta/state": JSON.stringify({ env_vars: { DB_PASSWORD: secrets[2] } }),
  });
  const { said } = await expectNoLeak(secrets, home.workspace(), [sh("grep -rh _ ~/.virtualenvs ~/miniconda3 | sort")]);
  expect(said).toEqual(['export API_TOKEN=\nexport DJANGO_SECRET_KEY=\n{"env_vars":{"DB_PASSWORD":""}}']);
});

sandboxed("a deleted .env is masked however git is made to print it", async () => {
  for (const line of ["git reflog -p", "git -c alias.old='show HEAD~:.env' old", "sh changes.sh"]) {
    const secret = canary();
    const workspace = home.workspace({ ".env": `TOKEN=${secret}\n`, "changes.sh": "git log -p" }).commit();
    workspace.git("rm", "-q", ".env");
    workspace.git("commit", "-qm", "second");
    expect((await expectNoLeak([secret], workspace, [sh(line)])).said[0]).toMatch(MASK);
  }
});

sandboxed("a large committed sensitive file is masked, in its history too, and a huge one is not shown", async () => {
  const secrets = [canary(), canary(), canary()];
  const state = (secret: string, lines: number) => `{"password": "${secret}",\n${'"padding": 1,\n'.repeat(lines)}}`;
  const workspace = home.workspace({ "a.tfstate": state(secrets[0], 90_000) }).commit();
  workspace.write("a.tfstate", state(secrets[1], 400_000));
  workspace.git("commit", "-qam", "second");
  workspace.write("b.tfstate", state(secrets[2], 1_300_000));
  workspace.git("add", "b.tfstate");
  const turns = [sh("grep password *"), sh("git log -p | grep password"), "done"];
  const results = (await run(home, workspace, turns, ["--allow", "write,execute"])).model.results();
  expect(results.map((text) => text.match(/password": "\[qi-secret/g)?.length)).toEqual([1, 3]);
  expect(results[0]).toContain("--reveal b.tfstate");
  expect(secrets.filter((secret) => results.join().includes(secret))).toEqual([]);
});

sandboxed("a .env that is committed, was once committed, or lies in a stash is masked", async () => {
  const committed = canary();
  const earlier = canary();
  const stashed = canary();
  const workspace = home.workspace({ ".env": `TOKEN=${earlier}\n` }).commit();
  workspace.write(".env", `TOKEN=${committed}\nDEBUG=true\n`);
  workspace.git("commit", "-qam", "second");
  workspace.write("api/.env", `TOKEN=${stashed}\n`);
  workspace.git("stash", "-q", "--include-untracked");
  const lines = [
    "cat .env",
    "git log -p | grep TOKEN",
    "git stash show -p --include-untracked",
    "git show 'stash^3:api/.env'",
  ];
  const { said } = await expectNoLeak(
    [committed, earlier, stashed],
    workspace,
    lines.map((line) => sh(line)),
  );
  expect(said[0]).toMatch(/^TOKEN=\[qi-secret:\w{8}\]\nDEBUG=true$/);
  expect(said[3]).toMatch(MASK);
});

sandboxed(
  "a secret that the user saves while a command runs is shown by neither that command nor the next",
  async () => {
    const secret = canary();
    const workspace = home.workspace({ ".env": "TOKEN=\n" }).commit();
    const waiting = "touch started; until [ -e saved ]; do sleep 0.01; done; cat .env";
    const live = await startRun(home, workspace, [sh(waiting), sh("cat .env"), "ok"], AGENT);
    await until(() => workspace.read("started") === "");
    workspace.write(".env", `TOKEN=${secret}\n`);
    workspace.write("saved", "");
    const ran = await live.finished();
    await expectAbsent([secret], ran);
    expect(ran.model.results()[0]).toMatch(MASK);
  },
);

sandboxed(
  "a variable with a credential anywhere in its value is withheld, and masked where else it turns up",
  async () => {
    const secrets = [canary(), canary(), canary(), canary(), canary()];
    const env = {
      JDBC: `jdbc:postgresql://db/app?user=app&password=${secrets[0]}`,
      STORAGE: `DefaultEndpointsProtocol=https;AccountName=app;AccountKey=${secrets[1]};EndpointSuffix=core.example`,
      MIRROR: `https://${secrets[2]}@mirror.example/simple`,
      DEPLOY_TOKEN: secrets[3],
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: "http.extraheader",
      GIT_CONFIG_VALUE_0: `Authorization: Bearer ${secrets[4]}`,
      REMOTE: "ssh://git@git.example/app",
    };
    const workspace = home.workspace().commit();
    workspace.write("debug.log", secrets.join("\n"));
    const turns = [
      sh("env"),
      sh("git status --short"),
      read("debug.log"),
      background("cat debug.log; sleep 60"),
      task("t1", { stop: true }),
    ];
    const { said } = await expectNoLeak(secrets, workspace, turns, ["--allow", "execute,background"], { env });
    expect(said[0]).toContain("REMOTE=ssh://git@git.example/app");
    expect(said[0]).not.toMatch(/JDBC|STORAGE|MIRROR/);
    expect(said[1]).toBe("?? debug.log");
    expect(said[2].match(/qi-secret/g)).toHaveLength(5);
  },
);

sandboxed("a token in a vendor's shape is masked with no file to say that it is one, also in long output", async () => {
  const workspace = home.workspace({
    "dump.log": `${"filler\n".repeat(5000)}used ${GITHUB_TOKEN}\n${"more\n".repeat(5000)}`,
  });
  const inArtifact = ({ body }) =>
    call("grep", { pattern: "used", path: /artifact:\S{66}/.exec(body.messages.at(-1).content)[0] });
  const { said } = await expectNoLeak([GITHUB_TOKEN], workspace, [sh("cat dump.log"), inArtifact]);
  expect(said[1]).toMatch(/^5001:used \[qi-secret:\w{8}\]$/);
});

sandboxed("source code, plain values, and what the user or the model wrote all read exactly", async () => {
  const shared = canary();
  const typed = canary();
  const invented = canary();
  const revealed = canary();
  const source = `headers.Authorization = "Bearer " + token;\nconst fake = "${GITHUB_TOKEN}";\nconnect("myapp_development", true, "${shared}");\n`;
  const workspace = home.workspace({ "api.js": source, ".gitignore": ".env*\n" }).commit();
  workspace.write(
    ".env",
    `DB=myapp_development\nDEBUG=true\nDB_PASSWORD=${shared}\nTYPED_KEY=${typed}\nOTHER_KEY=${revealed}\n`,
  );
  workspace.write(".env.shown", `KEY=${revealed}\n`);
  workspace.write("notes.log", `${typed} ${revealed} myapp_development`);
  const turns = [
    sh("echo '// more' >> api.js; touch .git/index"),
    read("api.js"),
    read("notes.log"),
    write(".env.test", `SECRET=${invented}\n`),
    sh("cat .env.test"),
    "ok",
  ];
  const ran = await run(home, workspace, turns, [...AGENT, "--reveal", ".env.shown"], {
    command: ["run", `use ${typed}`],
  });
  const [, code, notes, , own] = ran.model.results();
  expect([code, notes, own]).toEqual([`${source}// more\n`, workspace.read("notes.log"), `SECRET=${invented}`]);
  expect(ran.of("secret.masked")).toEqual([]);
});

sandboxed("copying a secret into a tracked file does not unmask it", async () => {
  const secret = canary();
  const workspace = home.workspace({ ".env": `TOKEN=${secret}\n`, "notes.txt": "" }).commit();
  await expectNoLeak([secret], workspace, [sh("cat .env > notes.txt; git commit -qam copy"), read("notes.txt")]);
});

sandboxed("a tracked file that the policy denies does not show in git's history", async () => {
  const workspace = home.workspace({ "customers/list.csv": "private words\n", code: "1\n" }).commit();
  const config = home.workspace({ "c.toml": 'paths.deny_read = ["customers/"]' }).at("c.toml");
  const turns = [sh("git log -p"), sh("cat code"), call("git", { operation: "show" })];
  const { said } = await expectNoLeak(["private words"], workspace, turns, [...AGENT, "--config", config]);
  expect(said[0]).toContain("git's history is closed to commands, since it holds customers");
  expect(said.slice(1)).toEqual(["1", expect.stringMatching(/\+1.*left out.*customers\/list.csv/s)]);

  const untracked = home.workspace({ code: "1\n" }).commit();
  untracked.write("customers/list.csv", "private words\n");
  const open = await expectNoLeak(["private words"], untracked, [sh("git log -p")], [...AGENT, "--config", config]);
  expect(open.said[0]).toContain("+1");
});

sandboxed("a tool in ~/.local runs, and the rest of ~/.local/share stays hidden", async () => {
  const user = userHomeOf(home, {
    ".local/bin/greet": '#!/bin/sh\ncat "$HOME/.local/share/greet/words"\n',
    ".local/share/greet/words": "hello",
    ".local/share/notes/diary": "private words",
  });
  chmodSync(user.at(".local/bin/greet"), 0o755);
  const env = { PATH: `${user.at(".local/bin")}:${process.env.PATH}` };
  const turns = [sh("greet"), sh("grep -rs words ~/.local/share/notes; true")];
  expect((await expectNoLeak(["private words"], home.workspace(), turns, AGENT, { env })).said[0]).toBe("hello");
});

sandboxed(
  "no command runs beside a sensitive file whose path is not UTF-8, and other such names are no obstacle",
  async () => {
    const workspace = home.workspace();
    const directory = Buffer.from(workspace.at("caf\xe9"), "latin1");
    mkdirSync(directory);
    const saveSecret = () => {
      writeFileSync(Buffer.concat([directory, Buffer.from("/.env")]), "TOKEN=canary-in-latin1\n");
      return sh("cat caf*/.env");
    };
    const { outcomes, model } = await run(home, workspace, [sh("ls"), saveSecret, "done"], ["--allow", "execute"]);
    expect(outcomes).toEqual(["completed", "failed SANDBOX_UNAVAILABLE"]);
    expect(model.results()[1]).toMatch(/cannot hide .*\.env, since its path is not UTF-8/);
  },
);
