// Lists the system directories, which contain no private files, and the directories that are too broad to mount whole.
import { dirname } from "node:path";
import { isWithin } from "../../proto/sys/paths.ts";
import { platform } from "../../proto/sys/platform.ts";

const LINUX = `
  /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /home/linuxbrew/.linuxbrew
  /var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/pacman /var/lib/alternatives /var/lib/ca-certificates
  /var/lib/gems /var/lib/ghc /var/lib/texmf /var/lib/php /var/lib/xkb /var/lib/sgml-base /var/lib/xml-core
  /var/cache/fontconfig /var/cache/man /run/current-system /etc/resolv.conf`;
/** /System is not listed whole, because /System/Volumes/Data is a second path to every user's files. */
const MACOS = `
  /usr /bin /sbin /etc /private/etc /opt /nix /Library /Applications
  /System/Library /System/Applications /System/Cryptexes /System/iOSSupport /System/Volumes/Preboot
  /var/db/timezone /var/db/dyld /var/db/xcode_select_link /var/select /etc/resolv.conf`;

/** Every sandbox shows these, read-only. /etc/resolv.conf is listed because it is often a link into /run. */
export const SYSTEM_PATHS: readonly string[] = (platform.directories === "apple" ? MACOS : LINUX).trim().split(/\s+/);

/** A sandbox has its own private versions of these. */
const SANDBOX_PRIVATE = ["/proc", "/dev", "/run/qi"];
/** These directories contain files of many users or programs. */
const SHARED = /^(\/private)?\/(tmp|var|var\/(tmp|lib|run)|run|run\/user(\/\d+)?|home|Users|mnt|media|srv|Volumes)$/;
/** On macOS these hold the homes, or a user's temporary files. */
const SHARED_ON_MACOS = /^\/(private(\/var\/folders(\/[^/]+){0,3})?|System(\/Volumes(\/Data(\/.*)?)?)?)$/;
const HOME_PARENTS = ["/home", "/Users"];

export function isSystemPath(path: string): boolean {
  return SYSTEM_PATHS.some((directory) => isWithin(directory, path));
}

export function isSandboxPrivate(path: string): boolean {
  return SANDBOX_PRIVATE.some((directory) => isWithin(directory, path));
}

export function isHome(directory: string, homes: readonly string[]): boolean {
  return homes.includes(directory) || HOME_PARENTS.includes(dirname(directory));
}

/** True if a directory is too broad to mount: it is the root, shared or a home, or contains one of `keptHidden`. */
export function isTooBroadToMount(directory: string, keptHidden: readonly string[]): boolean {
  return (
    directory === "/" ||
    SHARED.test(directory) ||
    SHARED_ON_MACOS.test(directory) ||
    isHome(directory, []) ||
    keptHidden.some((path) => isWithin(directory, path))
  );
}
