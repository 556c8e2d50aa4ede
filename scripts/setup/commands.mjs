// Runs other programs, and reports on stderr.
import { spawnSync } from "node:child_process";

/** @param {string} message @returns {void} */
export function say(message) {
  process.stderr.write(`qi set-up: ${message}\n`);
}

/**
 * Runs a program with all its output on stderr, and returns whether it succeeded.
 * @param {string} program @param {string[]} args @param {NodeJS.ProcessEnv} [env] @returns {boolean}
 */
export function runVisibly(program, args, env = process.env) {
  return spawnSync(program, args, { env, stdio: ["ignore", 2, 2] }).status === 0;
}

/**
 * Runs a program without showing its output, and returns whether it succeeded.
 * @param {string} program @param {string[]} args @returns {boolean}
 */
export function runQuietly(program, args) {
  return spawnSync(program, args, { stdio: "ignore" }).status === 0;
}
