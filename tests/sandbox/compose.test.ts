// docker/compose.yaml and docker/service.Dockerfile as they are, on a base image made of this machine's programs.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { bridge, expose, sharedEngine } from "../support/docker.ts";
import { canRunDocker, which } from "../support/engine.ts";
import { Home, NATIVE_MODULES, ROOT, until } from "../support/home.ts";
import { edit, read, sh, startModel } from "../support/model.ts";
import { needing } from "../support/qi.ts";
import { startServer } from "../support/servers.ts";

const engine = sharedEngine();
const deployed = needing("root, docker.io and docker-compose", canRunDocker && Boolean(which("docker-compose")));
const SERVICES = ["kernel", "broker", "executor", "journal", "model-gateway"];
const KEY = "sk-canary-compose-0a1b2c3d";

deployed("five containers complete a Run over mutual TLS, each with only what is its own", async () => {
  const programs = Object.fromEntries(["busybox", "bwrap", "git", "socat", "cp"].map((name) => [name, which(name)]));
  engine.importImage("base", { ...programs, node: process.execPath }, (root) => {
    for (const name of NATIVE_MODULES) cpSync(join(ROOT, name), join(root, "opt/qi", name), { recursive: true });
  });
  engine.docker(
    "build",
    "--network=none",
    "--build-arg=BASE=base",
    "-t",
    "qi-service",
    "-f",
    join(ROOT, "docker/service.Dockerfile"),
    ROOT,
  );

  const home = new Home("/var/tmp");
  const workspace = home
    .workspace({ "sum.js": "module.exports = 1 - 2;\n", "sum.test.js": 'process.exit(require("./sum") - 3);' })
    .commit();
  const {
    directory,
    envFile,
    composeFile,
    home: client,
  } = await home.json(["services", "deploy", join(home.root, "d"), "-C", workspace.path]);
  const compose = (...args: string[]) =>
    execFileSync("docker-compose", ["--env-file", envFile, "-f", composeFile, ...args], {
      env: { PATH: process.env.PATH, DOCKER_HOST: engine.address },
      encoding: "utf8",
      stdio: "pipe",
    });
  onTestFinished(async () => {
    compose("down", "--timeout=0");
    await home.remove();
  });
  [home.launcher, home.variables] = [engine.inside, { QI_HOME: client }];
  const qi = (args: string[], input = "") => home.qi(args, { cwd: workspace.path, input });
  expect((await qi(["sessions", "list"])).stderr).toContain("does not answer");
  compose("up", "-d");
  await until(async () => (await home.json(["services", "status"])).every(({ state }) => state === "running"));

  const inside = (service: string, line: string) =>
    engine.docker("exec", `qi-${service}-1`, "sh", "-c", `${line}; true`);
  const having = (line: string) => SERVICES.filter((service) => inside(service, line));
  const peek =
    "cat /var/lib/qi/deployment/* /proc/*/root/var/lib/qi/deployment/*; ls -A /var/lib/qi; grep -l 'dist/[be]' /proc/*/cmdline";
  const crash = () => {
    inside("kernel", "kill -KILL $(pidof node)");
    return edit("sum.js", "1 - 2", "1 + 2");
  };
  const model = await startModel([
    [read("/var/lib/qi/deployment/identity.json"), sh(peek)],
    crash,
    edit("sum.js", "1 - 2", "1 + 2"),
    "done",
  ]);
  onTestFinished(() => model.close());
  const { port } = new URL(model.url);
  await bridge(join(directory, "keys/model.sock"), Number(port));
  engine.docker(
    "exec",
    "-d",
    "qi-model-gateway-1",
    "socat",
    `TCP-LISTEN:${port},bind=127.0.0.1,fork`,
    "UNIX:/var/lib/qi/model.sock",
  );
  expect((await qi(["login", "--base-url", model.url], KEY)).code).toBe(0);

  const flags = ["--base-url", model.url, "--model", "m", "--allow", "write,execute"];
  const ran = await qi(["run", "fix it", ...flags, "--verify", "node sum.test.js"]);
  expect([ran.code, ran.stderr]).toEqual([0, expect.stringContaining("completed · verified")]);
  expect(model.requests[0].headers.authorization).toBe(`Bearer ${KEY}`);
  expect(model.results()[0]).toContain("OUTSIDE_WORKSPACE");
  expect(model.results()[1]).not.toMatch(/PRIVATE KEY|projects|cmdline/);
  expect((await qi(["run", "x", ...flags, "--sandbox", "host"])).code).toBe(2);
  const [{ id }] = await home.json(["sessions", "list", "--all"]);
  expect((await home.json(["audit", id])).ok).toBe(true);
  expect([(await qi(["undo", id])).code, workspace.git("status", "--short")]).toEqual([0, ""]);

  expect(having(`ls ${workspace.path} 2>/dev/null`)).toEqual(["executor"]);
  expect(having("ls /var/lib/qi/credentials 2>/dev/null")).toEqual(["model-gateway"]);
  // Outside, here, is the engine's own namespace, at its address on either network.
  const outside = await startServer();
  await expose(engine, outside.port, "0.0.0.0");
  const routers = ["qi_inside", "qi_outside"].map((name) =>
    engine.docker("network", "inspect", "-f", "{{(index .IPAM.Config 0).Gateway}}", name),
  );
  const dial = routers
    .filter(Boolean)
    .map((address) => `(socat /dev/null TCP:${address}:${outside.port},connect-timeout=1 2>/dev/null && echo out) &`);
  expect(having(`${dial.join(" ")} wait`)).toEqual(["model-gateway"]);
  expect(spawnSync("grep", ["-rl", KEY, directory], { encoding: "utf8" }).stdout).toBe("");

  // The executor's certificate opens the broker and the journal, and neither the kernel nor the gateway.
  const path = join(client, "deployment/identity.json");
  const { key, certificate } = JSON.parse(readFileSync(join(directory, "identities/executor/identity.json"), "utf8"));
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), key, certificate }));
  const answering = await until(async () => {
    const running = (await home.json(["services", "status"])).filter(({ state }) => state === "running");
    return running.length >= 2 ? running : undefined;
  });
  expect(answering.map(({ name }) => name)).toEqual(["broker", "journal"]);
});
