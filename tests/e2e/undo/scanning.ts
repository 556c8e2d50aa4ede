// A home whose local sandbox has no write barrier, so that Qi scans as it does on macOS.
import { which } from "../../support/engine.ts";
import { canSandbox, needing, ownHome } from "../../support/qi.ts";

/** Runs its arguments under a seccomp filter that allows all calls and has a listener, as some containers do. */
const UNDER_A_LISTENER = `
  my ($prctl, $seccomp) = ${process.arch === "x64" ? "(157, 317)" : "(167, 277)"};
  my $allow = pack("SCCL", 6, 0, 0, 0x7fff0000);
  my $program = pack("Sx6P", 1, $allow);
  syscall($prctl, 38, 1, 0, 0, 0);
  syscall($seccomp, 1, 8, $program) >= 0 or die "no listener: $!";
  exit(system(@ARGV) >> 8);`;

export const scanned = needing("a working bubblewrap, and perl", canSandbox && Boolean(which("perl")));

export function scanningHome() {
  const home = ownHome();
  home.launcher = ["perl", "-e", UNDER_A_LISTENER, "--"];
  return home;
}
