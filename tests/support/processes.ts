import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { type Home, until } from "./home.ts";

/** Returns a `sleep` command that no other process on the machine has, and a way to tell whether it runs. */
export function markedSleep() {
  const command = `sleep 600.${randomInt(1e9)}`;
  const running = () =>
    spawnSync("ps", ["-A", "-o", "args="], { encoding: "utf8" }).stdout.split("\n").includes(command);
  return { command, running };
}

export function isAlive(pid: number) {
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout);
}

/** Kills as a power cut would. All are stopped first, so that no process can react to another's end. */
export async function killEverything(home: Home, client?: { pid?: number }) {
  const pids = [...Object.values(await home.pids()), ...(client?.pid ? [client.pid] : [])];
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of pids) process.kill(pid, signal);
  await until(() => !pids.some(isAlive));
}

export async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as { port: number };
  await once(server.close(), "close");
  return port;
}

export function isListening(port: number) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect").then(
    () => Boolean(socket.destroy()),
    () => false,
  );
}
