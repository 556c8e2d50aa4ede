// The build's own checks, each on a small tree that stands in for the project.
import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import {
  linkLazyBundles,
  omitDockerExtras,
  omitInkDevTools,
  omitProtoLoader,
  replacePackage,
} from "../../scripts/build/plugins.mjs";
import { planTraining, train } from "../../scripts/build/train.mjs";
import { makeIfStale } from "../../scripts/setup/outputs.mjs";
import { removeUnusedBundles } from "../support/failpoints.ts";
import { ROOT } from "../support/home.ts";

function writeTree(files: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), "qi-build-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return root;
}

/** Bundles a module that imports each of the files. */
function bundleWith(plugin, files: Record<string, string>) {
  const contents = Object.keys(files)
    .map((path) => `require("./${path}");`)
    .join("");
  const stdin = { contents, resolveDir: writeTree(files) };
  return build({ stdin, bundle: true, write: false, platform: "node", plugins: [plugin], logLevel: "silent" });
}

const DOCKERODE = "node_modules/dockerode/lib/docker.js";
const INK = "node_modules/ink/build/reconciler.js";
const GRPC = "node_modules/@grpc/grpc-js/build/src";
const LOADER = 'require("@grpc/proto-loader")';
const LOADER_USERS = { [`${GRPC}/channelz.js`]: LOADER, [`${GRPC}/orca.js`]: LOADER };

test.each([
  {
    what: "dockerode's extras",
    plugin: omitDockerExtras(),
    files: { [DOCKERODE]: 'require("ssh2"); require("./session"); require("./buildkit")' },
    change: { [DOCKERODE]: 'require("ssh2"); require("./session")' },
    error: "no longer matches ./buildkit",
  },
  {
    what: "Ink's developer tools",
    plugin: omitInkDevTools(),
    files: { [INK]: "if (isDev()) start()" },
    change: { [INK]: "if (isDevelopment()) start()" },
    error: "no longer matches isDev()",
  },
  {
    what: "a user of proto-loader that is gone",
    plugin: omitProtoLoader(),
    files: LOADER_USERS,
    change: { [`${GRPC}/orca.js`]: "" },
    error: "no longer matches @grpc/grpc-js/build/src/orca.js",
  },
  {
    what: "a new user of proto-loader",
    plugin: omitProtoLoader(),
    files: LOADER_USERS,
    change: { [`${GRPC}/server.js`]: LOADER },
    error: "which no bundle has",
  },
  {
    what: "a replaced package",
    plugin: replacePackage("yoga-layout", join(ROOT, "proto/sys/shell.ts")),
    files: { "a.js": 'require("yoga-layout")' },
    change: { "a.js": "" },
    error: "no longer matches yoga-layout",
  },
  {
    what: "a lazy bundle that nothing imports",
    plugin: linkLazyBundles({ big: "big-library", own: "/source/own.ts" }),
    files: { "a.js": 'import("big-library"); import("/source/own.ts")' },
    change: { "a.js": 'import("big-library")' },
    error: "no longer matches /source/own.ts",
  },
])("a patch fails the build once it stops matching: $what", async ({ plugin, files, change, error }) => {
  expect((await bundleWith(plugin, files)).errors).toEqual([]);
  await expect(bundleWith(plugin, { ...files, ...change })).rejects.toThrow(error);
});

test("a failed training run fails with its output and the services' logs, and stops the services", async () => {
  const dist = writeTree({
    "launch.cjs": "exports.launch = () => {};",
    "documents.cjs": "",
    "qi.cjs": `
      const fs = require("node:fs"), logs = process.env.QI_HOME + "/state/logs";
      if (process.argv.at(-1) === "stop") return fs.writeFileSync(__dirname + "/stopped", "");
      fs.mkdirSync(logs, { recursive: true });
      fs.writeFileSync(logs + "/kernel.log", "the kernel's last words");
      console.error("the client's complaint");
      process.exit(1);`,
  });
  await expect(train(dist, [{ args: ["run"], exitCode: 0 }])).rejects.toThrow(
    /run` ended with 1, not 0.*the client's complaint.*kernel\.log:\nthe kernel's last words/s,
  );
  expect(readdirSync(dist).sort()).toEqual(["documents.cjs", "launch.cjs", "qi.cjs", "stopped"]);
});

test("training leaves out what the machine cannot run, and says so in one line", () => {
  const plans = [
    { hasSqlite: true, hasSandbox: true },
    { hasSqlite: true, hasSandbox: false },
    { hasSqlite: false, hasSandbox: true },
  ].map(planTraining);
  expect(plans.map(({ limitation }) => limitation)).toEqual([
    undefined,
    expect.stringMatching(/^bubblewrap cannot start.*$/),
    expect.stringMatching(/^better-sqlite3 is not built.*$/),
  ]);
  expect(plans.map(({ commands }) => JSON.stringify(commands).includes("execute"))).toEqual([true, false, false]);
});

test("an output is made again after its inputs change or its making fails, and not otherwise", async () => {
  const root = writeTree({ "source/a": "1" });
  const output = { inputs: [join(root, "source")], stamp: join(root, "stamp") };
  let timesMade = 0;
  const make = () => makeIfStale(output, async () => void timesMade++).then(() => timesMade);
  expect([await make(), await make()]).toEqual([1, 1]);
  writeFileSync(join(root, "source/a"), "2");
  await expect(makeIfStale(output, () => Promise.reject(new Error("half made")))).rejects.toThrow("half made");
  writeFileSync(join(root, "source/a"), "1");
  expect(await make()).toBe(2);
  writeFileSync(join(root, "source/b"), "");
  expect(await make()).toBe(3);
});

test("npm's global installation from a git URL leaves a real package, and one from a folder its link", () => {
  const root = writeTree({
    "source/package.json": JSON.stringify({ name: "qi", version: "1.0.0", scripts: { prepare: "node prepare.mjs" } }),
    "source/prepare.mjs": 'import { undoGlobalLink } from "./git-install.mjs"; undoGlobalLink(process.env);',
  });
  const source = join(root, "source");
  cpSync(join(ROOT, "scripts/setup/git-install.mjs"), join(source, "git-install.mjs"));
  const options = { cwd: root, env: { PATH: process.env.PATH, HOME: root }, stdio: "pipe" } as const;
  const git = (...args: string[]) =>
    execFileSync("git", ["-C", source, "-c", "user.name=a", "-c", "user.email=a@b", ...args], options);
  git("init");
  git("add", ".");
  git("commit", "-m", "first");
  const install = (prefix: string, what: string) => {
    execFileSync(
      "npm",
      ["install", "--global", "--offline", "--no-audit", "--prefix", join(root, prefix), what],
      options,
    );
    const installed = join(root, prefix, "lib/node_modules/qi");
    return { isLink: lstatSync(installed).isSymbolicLink(), isWhole: existsSync(join(installed, "prepare.mjs")) };
  };
  expect(install("from-git", `git+file://${source}`)).toEqual({ isLink: false, isWhole: true });
  expect(install("from-folder", source)).toEqual({ isLink: true, isWhole: true });
});

test("the tests' own bundles are removed once they have long been unused", () => {
  const cache = writeTree({ "old/a.js": "", "recent/a.js": "" });
  const yesterday = new Date(Date.now() - 86_400_000);
  utimesSync(join(cache, "old"), yesterday, yesterday);
  removeUnusedBundles(cache);
  expect(readdirSync(cache)).toEqual(["recent"]);
});
