import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";

/** A `sleep` that no other process on the machine looks like. */
export function markedSleep() {
  const command = `sleep 600.${randomInt(1e9)}`;
  const running = () =>
    spawnSync("ps", ["-A", "-o", "args="], { encoding: "utf8" }).stdout.split("\n").includes(command);
  return { command, running };
}

export function isAlive(pid: number) {
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout);
}
