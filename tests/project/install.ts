// `npm run test:install`: installs the committed project as users do, outside the checkout, and has
// it do the main job. It is apart from `npm test` because it needs the package registry and, where
// there is no prebuilt better-sqlite3, minutes of compiling.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Home, ROOT } from "../support/home.ts";
import { startModel } from "../support/model.ts";
import { FAILING, FIX, MAIN_JOB } from "../support/projects.ts";

const root = mkdtempSync(join(tmpdir(), "qi-install-"));
const node = dirname(dirname(process.execPath));
const env = { ...(existsSync(join(node, "include/node")) && { npm_config_nodedir: node }), ...process.env };
const sh = (program: string, args: string[], cwd = root) => execFileSync(program, args, { cwd, env, stdio: "inherit" });

async function doesTheMainJob(how: string, program: string) {
  const home = new Home(root, program);
  const model = await startModel(["all tests pass", FIX, "Fixed."]);
  const workspace = home.workspace(FAILING);
  const flags = [...MAIN_JOB, "--base-url", model.url, "--model", "m"];
  const { code, stderr } = await home.qi(["run", "fix the failing test", ...flags], { cwd: workspace.path });
  model.close();
  await home.remove();
  assert.equal(code, 0, stderr);
  assert.match(stderr, /✗ exit 1.*completed · verified/s);
  console.log(`Installed ${how}, qi does the main job.`);
}

try {
  sh("git", ["clone", "--quiet", ROOT, "clone"]);
  sh("npm", ["pack", "--loglevel=warn", "--pack-destination", root], join(root, "clone"));
  const tarball = readdirSync(root).find((name) => name.endsWith(".tgz"));
  rmSync(join(root, "clone/node_modules"), { recursive: true });
  sh("npm", ["install", "--global", "--prefix", join(root, "global"), `./${tarball}`]);
  await doesTheMainJob("from npm pack", join(root, "global/bin/qi"));

  sh("npm", ["install", "--global", "--prefix", join(root, "git"), `git+${pathToFileURL(join(root, "clone"))}`]);
  await doesTheMainJob("from a git URL", join(root, "git/bin/qi"));
} finally {
  rmSync(root, { recursive: true, force: true });
}
