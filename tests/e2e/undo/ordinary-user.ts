// A home whose Qi runs as a user without root's rights.
import { execFileSync } from "node:child_process";
import { afterAll } from "vitest";
import { Home } from "../../support/home.ts";
import { installedCopy } from "../../support/installed.ts";
import { canSandbox, needing } from "../../support/qi.ts";

const ORDINARY = 1234;
const AM_ROOT = process.getuid?.() === 0;

/** The tests have to be root, to read what that user may not. */
export const asOrdinaryUser = needing("root, and a working bubblewrap", AM_ROOT && canSandbox);

/** `handOver` gives the user a directory that the test has made. */
export function ordinaryHome() {
  const home = new Home("/var/tmp", installedCopy());
  if (AM_ROOT) home.launcher = ["setpriv", `--reuid=${ORDINARY}`, `--regid=${ORDINARY}`, "--clear-groups"];
  afterAll(() => home.remove());
  const handOver = (path: string) => execFileSync("chown", ["-R", `${ORDINARY}:${ORDINARY}`, path]);
  if (AM_ROOT) handOver(home.root);
  return { home, handOver };
}
