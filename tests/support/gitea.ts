// A real Gitea on loopback, with one user and that user's token.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { until, type Workspace } from "./home.ts";

export const hasGitea = spawnSync("gitea", ["--version"]).status === 0;
const USER = "owner";

export async function startGitea() {
  const root = mkdtempSync(join(tmpdir(), "qi-gitea-"));
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const url = `http://127.0.0.1:${port}`;
  const config = join(root, "app.ini");
  writeFileSync(
    config,
    `RUN_USER = ${userInfo().username}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\nWORK_PATH = ${root}
[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = ${port}\nROOT_URL = ${url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\nPATH = ${root}/gitea.db\nSQLITE_JOURNAL_MODE = WAL
[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n[log]\nLEVEL = Error\n`,
  );
  const options = {
    cwd: root,
    env: { PATH: process.env.PATH, HOME: root, USER: userInfo().username },
    encoding: "utf8",
  } as const;
  const admin = (...args: string[]) =>
    execFileSync("gitea", ["--config", config, ...args], { ...options, stdio: "pipe" });
  admin("migrate");
  admin(
    "admin",
    "user",
    "create",
    "--username",
    USER,
    "--random-password",
    "--email",
    "owner@example.invalid",
    "--must-change-password=false",
  );
  const printed = admin(
    "admin",
    "user",
    "generate-access-token",
    "--username",
    USER,
    "--scopes",
    "write:repository,write:user",
    "--raw",
  );
  const [token] = /\b[\da-f]{40}\b/.exec(printed);
  const server = spawn("gitea", ["--config", config, "web"], { ...options, stdio: "ignore" });
  await until(() =>
    fetch(`${url}/api/v1/version`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );

  const api = async (path: string, body?: object) => {
    const headers = { authorization: `token ${token}`, "content-type": "application/json" };
    const response = await fetch(`${url}/api/v1${path}`, {
      headers,
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return JSON.parse((await response.text()) || "{}");
  };
  const withLogin = (name: string) => `http://${USER}:${token}@127.0.0.1:${port}/${USER}/${name}.git`;
  return {
    url,
    token,
    withLogin,
    squash: (name: string, number: number) => api(`/repos/${USER}/${name}/pulls/${number}/merge`, { Do: "squash" }),
    listPulls: (name: string) => api(`/repos/${USER}/${name}/pulls?state=all`),
    /** Makes a private repository with the workspace's commits, as its `origin`. */
    async publish(workspace: Workspace, name: string) {
      await api("/user/repos", { name, private: true, default_branch: "main" });
      workspace.git("push", "-q", withLogin(name), "main");
      workspace.git("remote", "add", "origin", `${url}/${USER}/${name}.git`);
      await until(async () => !(await api(`/repos/${USER}/${name}`)).empty);
    },
    async stop() {
      server.kill("SIGKILL");
      await once(server, "exit");
      rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
