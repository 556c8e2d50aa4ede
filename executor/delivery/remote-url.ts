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
  const placeOf = (address: string): string => {
    const url = parseNetworkUrl(address);
    return (url ? url.hostname + url.pathname : address).replace(/(\.git)?\/*$/, "");
  };
  return placeOf(one) === placeOf(other);
}
