// Reads the addresses of git's remotes.
import { unescape as decodePercents } from "node:querystring";

/** Matches git's short form for SSH, as in git@example.com:owner/repository.git. */
const SHORT_SSH = /^(?:([^@/:]+)@)?([^@/:]+):(?!:|\/\/)(.+)$/;
const NETWORK_PROTOCOLS = ["https:", "http:", "ssh:", "git:"];

/** Returns undefined unless git would reach the address over the network by one of its own protocols. */
export function parseNetworkUrl(address: string): URL | undefined {
  const [, user, host, path = ""] = SHORT_SSH.exec(address) ?? [];
  const url = URL.parse(host ? `ssh://${user ? `${user}@` : ""}${host}/${path.replace(/^\//, "")}` : address);
  const isKnown = url && NETWORK_PROTOCOLS.includes(url.protocol) && !address.startsWith("-");
  return isKnown ? url : undefined;
}

/** Whether git takes the address for a path on this machine. */
export function isLocalPath(address: string): boolean {
  return address.startsWith("file://") || !/^[^/]*:/.test(address);
}

export function isHttp(address: string): boolean {
  return /^https?:\/\//i.test(address);
}

/** Over HTTP the user's name is left out too, since it is often a token. */
export function withoutLogin(address: string): string {
  return isHttp(address) ? address.replace(/(?<=^https?:\/\/)[^/]*@/i, "") : address;
}

/** Returns the login in an HTTP address as "name:password", or an empty text. */
export function readLogin(address: string): string {
  const url = isHttp(address) ? URL.parse(address) : null;
  return url?.username || url?.password ? `${decodePercents(url.username)}:${decodePercents(url.password)}` : "";
}

/** Whether two addresses differ at most in how they reach the repository, as one for HTTPS and one for SSH do. */
export function isSameRepository(one: string, other: string): boolean {
  const a = parseNetworkUrl(one);
  const b = parseNetworkUrl(other);
  const trim = (path: string): string => path.replace(/(\.git)?\/*$/, "");
  if (!a || !b) return trim(one) === trim(other);
  // A host with no dot is an alias from the user's settings for SSH.
  const isSameHost =
    a.hostname.toLowerCase() === b.hostname.toLowerCase() || [a, b].some(({ hostname }) => !hostname.includes("."));
  return isSameHost && trim(a.pathname).toLowerCase() === trim(b.pathname).toLowerCase();
}
