// Measures how soon the workbench shows a long Session, and what a server's subscribers cost a Run.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get, type IncomingMessage } from "node:http";
import { startBrowser } from "../support/browser.ts";
import { type Home, until } from "../support/home.ts";
import { read } from "../support/model.ts";
import { launch } from "../support/served.ts";
import { median, type Row, repeat, timedRun } from "./measure.ts";

const FILES = Object.fromEntries(
  Array.from({ length: 1700 }, (_, n) => [`f${n}.js`, `export const n${n} = ${n};\n`.repeat(20)]),
);
const reads = (count: number) =>
  Object.keys(FILES)
    .slice(0, count)
    .map((name) => read(name));

/** Each round has a browser with nothing cached, and a kernel that has just started. */
export async function workbench(home: Home): Promise<Row[]> {
  const workspace = home.workspace(FILES);
  await timedRun(home, workspace, [...reads(1700), "All were read."]);
  const [{ id }] = await home.json(["sessions", "list"], { cwd: workspace.path });
  if ((await home.log(id)).length < 10_000) throw new Error("The Session is too short.");
  const browser = await startBrowser();
  const times = await repeat(7, async () => {
    await home.qi(["services", "restart"]);
    const server = await launch(home, ["web"]);
    const page = await browser.newPage();
    await page.addInitScript(`localStorage.setItem("token", "${server.token}")`);
    await page.goto(new URL(`/#/s/${id}?action=a1`, server.url).href, { waitUntil: "commit" });
    const timeUntilShown = async (text: string) => {
      const time = await page.waitForFunction(
        (words) => document.body?.textContent.includes(words) && performance.now(),
        text,
      );
      return time.jsonValue();
    };
    const open = await timeUntilShown("All were read.");
    const whole = await timeUntilShown("path: f0.js");
    await Promise.all([page.close(), server.stop()]);
    return { open, whole };
  });
  await browser.close();
  return [
    {
      measure: "workbench: 10,000 events, until the story shows",
      value: median(times.map(({ open }) => open)),
      unit: "ms",
      atMost: 1000,
    },
    { measure: "until it has every event", value: median(times.map(({ whole }) => whole)), unit: "ms" },
  ];
}

/** Runs with and without subscribers take turns. The readers share this process, and the machine, with the model. */
export async function subscribers(home: Home): Promise<Row[]> {
  const workspace = home.workspace(FILES);
  const server = await launch(home, ["serve", "--base-url", "http://127.0.0.1", "--model", "m"], workspace.path);
  const peakMib = () =>
    Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))?.[1]) / 1024;
  const timeRun = async (path: (id: string) => string, count: number, steps = 300) => {
    const { id } = await server.json("/session", {});
    const last = path(id) === "/event" ? "session.idle" : "run.ended";
    const opening = Array.from({ length: count }, () =>
      once(get(server.url + path(id), { headers: server.headers }), "response"),
    );
    const [stalled, ...readers]: IncomingMessage[] = (await Promise.all(opening)).map(([response]) => response);
    const ended = new Set<unknown>();
    for (const reader of readers)
      reader.on("data", (chunk) => chunk.subarray(-2000).includes(last) && ended.add(reader));
    const { model } = await timedRun(home, workspace, [...reads(steps), "done"], ["run", "go", "--session", id]);
    await until(() => ended.size === readers.length);
    for (const each of [stalled, ...readers]) each?.destroy();
    return (model.requests.at(-1)?.arrivedAt ?? Number.NaN) - (model.requests[0]?.arrivedAt ?? Number.NaN);
  };
  const qiStream = (id: string) => `/qi/sessions/${id}/events`;
  const openCodeStream = () => "/event";
  await timeRun(qiStream, 100);
  const rounds = await repeat(7, async () => {
    const alone = await timeRun(qiStream, 0);
    const withQiStream = await timeRun(qiStream, 100);
    const withOpenCodeStream = await timeRun(openCodeStream, 100);
    return { qi: withQiStream / alone, openCode: withOpenCodeStream / alone };
  });
  const before = peakMib();
  await timeRun(qiStream, 100, 1700);
  const after = peakMib();
  await server.stop();
  return [
    {
      measure: "a Run with 100 subscribers, one stalled",
      value: median(rounds.map((each) => each.qi)),
      unit: "×",
      atMost: 1.2,
    },
    {
      measure: "the same on OpenCode's stream",
      value: median(rounds.map((each) => each.openCode)),
      unit: "×",
      atMost: 1.2,
    },
    { measure: "the server's peak memory", value: before, unit: "MiB" },
    { measure: "after a Run of 1,700 Steps, against that", value: after / before, unit: "×", atMost: 1.2 },
  ];
}
