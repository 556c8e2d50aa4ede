// Every Run here has an allow-list of the test's own servers, so a page can reach nothing else.
import { spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../../support/home.ts";
import { call } from "../../support/model.ts";
import { needing, run, sharedHome, startRun } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const home = sharedHome();
const browsing = needing("Chromium", spawnSync("sh", ["-c", "command -v chromium"]).status === 0);
const render = (url: string) => call("fetch", { url, render: true });
const HTML = { "content-type": "text/html" };

function reaching(...servers: { host: string }[]) {
  const hosts = servers.map(({ host }) => host);
  const config = home.workspace({ "c.toml": `network.fetch_private = ${JSON.stringify(hosts)}` });
  return ["--allow", "network", "--config", config.at("c.toml"), ...hosts.flatMap((host) => ["--allow-domain", host])];
}

/** `/hold` is answered at `/done`, so the page counts as busy until all of its script has run. */
const app = (closed: string, neighbour: string, udpPort: number, file: string) => `<!doctype html><title>App</title>
<link rel="preconnect" href="http://${closed}"><img src="http://${closed}/image">
<iframe src="http://${closed}/frame"></iframe><iframe src="file://${file}"></iframe><iframe src="/frame"></iframe>
<p id="out"></p><div id="host"></div><script type="module">
fetch("/hold");
alert("hello");
const tried = (url, options) => fetch(url, options).then((answer) => answer.text(), () => "no");
const event = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve));
const peer = new RTCPeerConnection({ iceServers: [{ urls: "stun:127.0.0.1:${udpPort}" }] });
peer.createDataChannel("a");
await peer.setLocalDescription();
host.attachShadow({ mode: "open" }).innerHTML = "<p>In the shadow</p>";
await navigator.serviceWorker.register("/service.js");
await navigator.serviceWorker.ready;
await event(new WebSocket("ws://${closed}/socket"), "close");
out.textContent = [
  await tried("/moved"),
  await tried("http://${neighbour}/shared"),
  await tried("http://${neighbour}/own"),
  await tried("http://${closed}/fetch"),
  await tried("/away"),
  await tried("/post", { method: "POST" }),
  (await event(new Worker("/worker.js"), "message")).data,
].join(" ");
fetch("/done");
</script>`;

browsing("a rendered page has run its scripts, and reaches only what fetch may", async () => {
  let contacts = 0;
  const closed = await startServer(
    undefined,
    createServer().on("connection", () => contacts++),
  );
  const udp = createSocket("udp4").on("message", () => contacts++);
  await once(udp.bind(0, "127.0.0.1"), "listening");
  onTestFinished(() => void udp.close());
  const neighbour = await startServer(({ url, headers }, response) =>
    response.writeHead(200, url === "/shared" ? { "access-control-allow-origin": headers.origin } : {}).end("shared"),
  );
  const workspace = home.workspace({ "private.txt": "PRIVATE" });
  const scripts = {
    "/worker.js": `fetch("${closed.url}/worker").catch(() => fetch("/data")).then((a) => a.text()).then(postMessage)`,
    "/service.js": `oninstall = (event) => event.waitUntil(fetch("${closed.url}/service").catch(() => {}))`,
  };
  const pages = {
    "/": app(closed.host, neighbour.host, udp.address().port, workspace.at("private.txt")),
    "/frame": "<p>In the frame</p>",
    "/leave": `<script>location = "${closed.url}/left"</script>`,
  };
  let release = () => {};
  const site = await startServer(({ url }, response) => {
    const location = { "/old": "/", "/moved": "/data", "/away": closed.url }[url];
    if (url === "/done") release();
    if (url === "/hold") release = () => void response.end();
    else if (location) response.writeHead(302, { location }).end();
    else if (scripts[url]) response.writeHead(200, { "content-type": "text/javascript" }).end(scripts[url]);
    else response.writeHead(200, HTML).end(pages[url] ?? "data");
  });
  const calls = [render(`${site.url}/old`), render(`${site.url}/leave`)];
  const { outcomes, model } = await run(home, workspace, [calls, "ok"], reaching(site, neighbour));
  const [page] = model.results();
  expect(page).toContain("In the frame\n\ndata shared no no no no data\n\nIn the shadow\n[8 requests blocked: ");
  expect(outcomes).toEqual(["completed", "denied HOST_NOT_ALLOWED"]);
  expect([contacts, site.paths.filter((path) => ["/", "/post", "/favicon.ico"].includes(path))]).toEqual([0, ["/"]]);
});

browsing("the browser ends with a cancel, and with the executor", async () => {
  const site = await startServer(({ url }, response) => {
    if (url === "/")
      response.writeHead(200, HTML).end('<script>fetch("/hold"); setTimeout(() => { for (;;); }, 50)</script>');
  });
  const processes = (...options: string[]) =>
    spawnSync("ps", [...options, "-ww", "-o", "args="], { encoding: "utf8" }).stdout;
  for (const ending of ["cancel", "crash"]) {
    site.paths.length = 0;
    const live = await startRun(home, home.workspace(), [render(site.url), "ok"], reaching(site));
    await until(() => site.paths.includes("/hold"));
    const { executor } = await home.pids();
    const [profile] = /(?<=--user-data-dir=)\S+/.exec(processes("--ppid", String(executor)));
    onTestFinished(() => rmSync(profile, { recursive: true, force: true }));
    if (ending === "cancel") live.child.kill("SIGINT");
    else process.kill(executor, "SIGKILL");
    const outcome = ending === "cancel" ? "cancelled CANCELLED" : "indeterminate EXECUTOR_LOST";
    expect((await live.finished()).outcomes).toEqual([outcome]);
    await until(() => !processes("-A").includes(profile) && (ending === "crash" || !existsSync(profile)));
  }
});

test.skipIf(process.platform === "darwin")(
  "with no browser but the workspace's own, render says what to do",
  async () => {
    const site = await startServer((_, response) => response.writeHead(200, HTML).end("<p>a"));
    const workspace = home.workspace({ chromium: "#!/bin/sh\n" });
    chmodSync(workspace.at("chromium"), 0o755);
    const { model } = await run(home, workspace, [render(site.url), "ok"], reaching(site), {
      env: { PATH: workspace.path },
    });
    expect(model.results()[0]).toMatch(/BROWSER_UNAVAILABLE.*install/s);
  },
);
