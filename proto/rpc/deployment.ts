// A home that belongs to a deployment: its services run elsewhere, and are reached over mutual TLS.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Refusal } from "../sys/errors.ts";
import type { ServiceName } from "../sys/paths.ts";

export const SERVICE_PORT = 7400;

/**
 * One participant's view. There is no certificate authority: each certificate is self-signed, and is
 * trusted only by those that list it.
 */
export interface Identity {
  version: 1;
  key: string;
  certificate: string;
  /** Whom it may call. */
  peers: Partial<Record<ServiceName, { address: string; certificate: string }>>;
  /** The certificates of those that may call it. */
  callers: string[];
}

/** Inside the home, where no tool reaches. */
export function identityPath(home: string): string {
  return join(home, "deployment", "identity.json");
}

export function isDeployed(home: string): boolean {
  return existsSync(identityPath(home));
}

export function readIdentity(home: string): Identity | undefined {
  if (!isDeployed(home)) return undefined;
  try {
    const identity: Identity = JSON.parse(new TextDecoder().decode(readFileSync(identityPath(home))));
    if (identity.version !== 1) throw new Error("it is from a newer Qi");
    return identity;
  } catch (error) {
    // A syntax error would quote the key.
    const why = error instanceof SyntaxError ? "it is not JSON" : messageOf(error);
    throw new Refusal(`${identityPath(home)} cannot be used: ${why}. Upgrade Qi, or run qi services deploy again.`);
  }
}
