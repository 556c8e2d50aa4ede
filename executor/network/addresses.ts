// Decides which IP addresses a request may reach (SSRF protection). The connection uses the same address that was
// checked, which prevents DNS rebinding.

import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { isIP, type LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";
import { codeOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { ToolFailure } from "../base/results.ts";

export type Resolver = (host: string) => Promise<LookupAddress[]>;

/** `local` is loopback, link-local or a cloud metadata service. `private` is any other non-public address. */
export type AddressClass = "public" | "private" | "local";

const LOCAL_RANGES = ["loopback", "linkLocal", "unspecified", "broadcast", "multicast"];
/** Metadata services outside the link-local range. Azure's has a public address. */
const METADATA = ["168.63.129.16", "100.100.100.200", "fd00:ec2::254"];
const GLOBAL_V6 = ipaddr.IPv6.parseCIDR("2000::/3");
const NAT64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96");

export const systemResolver: Resolver = (host) => lookup(host, { all: true });

export function classifyAddress(address: string): AddressClass {
  if (!ipaddr.isValid(address)) return "local";
  const parsed = ipaddr.process(address);
  const isIpv6 = parsed instanceof ipaddr.IPv6;
  // A NAT64 address embeds an IPv4 address in its last four bytes.
  if (isIpv6 && parsed.match(NAT64)) return classifyAddress(parsed.toByteArray().slice(12).join("."));
  if (LOCAL_RANGES.includes(parsed.range()) || METADATA.includes(parsed.toString())) return "local";
  const isGlobal = !isIpv6 || parsed.match(GLOBAL_V6);
  return parsed.range() === "unicast" && isGlobal ? "public" : "private";
}

/**
 * Resolves a URL's host once, and returns a DNS lookup function that always gives that result. Throws if any of the
 * addresses is not in an allowed class.
 */
export async function pinAddress(
  url: URL,
  allowed: readonly AddressClass[],
  resolve: Resolver,
): Promise<LookupFunction> {
  const host = bareHost(url);
  const addresses = isIP(host) ? [{ address: host, family: isIP(host) }] : await resolveHost(host, resolve);
  const [first] = addresses;
  const forbidden = addresses.find(({ address }) => !allowed.includes(classifyAddress(address)));
  if (forbidden || !first) {
    const where = forbidden?.address === host ? "is" : `is at ${forbidden?.address}, which is`;
    throw new ToolFailure("PRIVATE_ADDRESS", `${host} ${where} not a public address.`, { outcome: "denied" });
  }
  return (_host, { all }, answer): void => (all ? answer(null, addresses) : answer(null, first.address, first.family));
}

async function resolveHost(host: string, resolve: Resolver): Promise<LookupAddress[]> {
  try {
    return await resolve(host);
  } catch (error) {
    rethrowIfBug(error);
    throw new ToolFailure("FETCH_FAILED", `${host} cannot be resolved (${codeOf(error)}).`);
  }
}

/** Returns the host without the brackets of an IPv6 address. */
export function bareHost({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}
