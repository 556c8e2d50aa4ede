// Measures how soon the terminal client starts and echoes a key, and its CPU use while idle.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Home } from "../support/home.ts";
import { delta, read, sse, startModel } from "../support/model.ts";
import { KEY, Terminal } from "../support/terminal.ts";
import { median, type Row, repeat, timedRun } from "./measure.ts";

const IDLE_MS = 5000;

/** Returns the time from now until the client has written the text. */
function timeTo(terminal: Terminal, text: string) {
  const start = performance.now();
  const from = terminal.raw.length;
  return new Promise<number>((resolve) => {
    const listener = terminal.pty.onData(() => {
      if (!terminal.raw.includes(text, from)) return;
      resolve(performance.now() - start);
      listener.dispose();
    });
  });
}

function cpuMs(pid: number) {
  return Number(readFileSync(`/proc/${pid}/schedstat`, "utf8").split(" ")[0]) / 1e6;
}

export async function client(home: Home): Promise<Row[]> {
  const workspace = home.workspace({ a: "some text\n".repeat(10) });
  const readingTurn = (n: number) => ({
    text: `Reading **part ${n}** of \`a\`, to see what it has.`,
    calls: [read("a", { limit: 10 + n })],
  });
  await timedRun(home, workspace, [...Array.from({ length: 1000 }, (_, n) => readingTurn(n)), "the end"]);
  const stream = async (response) => {
    response.writeHead(200);
    const timer = setInterval(
      () => response.write(sse(delta({ content: `streamed ${Date.now() % 7 ? "word " : "line\n"}` }))),
      10,
    );
    await once(response, "close");
    clearInterval(timer);
  };
  const model = await startModel([{ raw: stream }]);
  const open = async (args: string[], shown: string) => {
    const start = performance.now();
    const terminal = new Terminal(home, [...args, "--base-url", model.url, "--model", "m"], { cwd: workspace.path });
    await timeTo(terminal, shown);
    const echoed = timeTo(terminal, "Ж");
    terminal.press("Ж");
    await echoed;
    return { terminal, ms: performance.now() - start };
  };
  const timeStarts = (args: string[], shown: string) =>
    repeat(9, async () => {
      const { terminal, ms } = await open(args, shown);
      terminal.press(KEY.ctrl("u"), KEY.ctrl("d"));
      await terminal.exited;
      return ms;
    });
  const fresh = await timeStarts([], "❯");
  const resumed = await timeStarts(["--continue"], "the end");

  const { terminal } = await open(["--continue"], "the end");
  await terminal.send("go on");
  await terminal.see("streamed line");
  if (model.requests[0].body.messages.length < 2000) throw new Error("The Session is not long enough.");
  let typed = "";
  const echoes = await repeat(60, async () => {
    await sleep(53);
    typed += "x";
    const echoed = timeTo(terminal, typed);
    terminal.press("x");
    return echoed;
  });
  terminal.press(KEY.escape);
  await terminal.see("cancelled");
  await sleep(2000);
  const before = cpuMs(terminal.pty.pid);
  await sleep(IDLE_MS);
  const idle = (100 * (cpuMs(terminal.pty.pid) - before)) / IDLE_MS;
  terminal.pty.kill();
  model.close();
  return [
    { measure: "client: spawn to a key's echo, services warm", value: median(fresh), unit: "ms", atMost: 600 },
    { measure: "the same in a Session of 2,000 messages", value: median(resumed), unit: "ms", atMost: 1000 },
    { measure: "a key's echo there, while streaming", value: median(echoes), unit: "ms", atMost: 30 },
    { measure: "the slowest of those 60", value: Math.max(...echoes), unit: "ms", atMost: 50 },
    { measure: "CPU while idle", value: idle, unit: "%", atMost: 0.1 },
  ];
}
