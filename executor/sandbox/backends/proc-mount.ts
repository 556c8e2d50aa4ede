// Gives a bubblewrap sandbox its /proc. Linux gives a user namespace no new one while a part of the old one is covered,
// as it is in most containers. There the sandbox gets a /proc of links into the container's, with no process in it but
// `self`, so that `ps` and a search show none of the container's command lines.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { logIfBug } from "../../base/bugs.ts";

/** Where the container's own /proc is mounted, read-only. */
export const CONTAINER_PROC = "/run/qi/proc";
/** Matches a mount point below /proc. Linux keeps an empty directory for binfmt_misc, so that one covers nothing. */
const MOUNT_OVER_PROC = /^\S+ \/proc\/(?!sys\/fs\/binfmt_misc )\S+/m;

let isMasked: Promise<boolean> | undefined;

/** Whether a part of /proc is covered, so that a sandbox cannot mount a new one. */
export function isProcCovered(bwrap: string): Promise<boolean> {
  isMasked ??= tryProcMount(bwrap).then((works) => !works);
  return isMasked;
}

/** Only a trial can tell, since a second /proc that is not covered is enough for Linux. */
async function tryProcMount(bwrap: string): Promise<boolean> {
  if (!MOUNT_OVER_PROC.test(readFileSync("/proc/self/mounts", "utf8"))) return true;
  const flags = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc"];
  const { failed } = await execa(bwrap, [...flags, "/bin/sh", "-c", ":"], { reject: false, stdio: "ignore" });
  return !failed;
}

export function listProcFlags(masked: boolean): string[] {
  if (!masked) return ["--proc", "/proc"];
  const names = readdirSync("/proc").filter((name) => !/^\d+$/.test(name));
  const links = names.flatMap((name) => ["--symlink", `${CONTAINER_PROC}/${name}`, `/proc/${name}`]);
  return ["--ro-bind", "/proc", CONTAINER_PROC, ...links];
}

/** Makes a sandbox the first to be killed when memory runs out, which its shell cannot do through a read-only /proc. */
export function markToDieFirst(pid: number): void {
  try {
    writeFileSync(`/proc/${pid}/oom_score_adj`, "1000");
  } catch (error) {
    logIfBug(error);
  }
}
