// A home may belong to a deployment, whose services run elsewhere and are reached over mutual TLS.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Refusal } from "../sys/errors.ts";
import type { ServiceName } from "../sys/paths.ts";

export const SERVICE_PORT = 7400;

/**
 * What one client or service of a deployment knows of itself and the others. There is no certificate authority: each
 * certificate is self-signed, and is trusted only by those that list it.
 */
export interface Identity {
  version: 1;
  /** Its private TLS key. */
  key: string;
  certificate: string;
  /** The services that it may call. */
  peers: Partial<Record<ServiceName, { address: string; certificate: string }>>;
  /** The certificates of those that may call it. */
  callers: string[];
}

/** The file has a private key, so it lies inside the home, where no tool reaches. */
export function identityPath(home: string): string {
  return join(home, "deployment", "identity.json");
}

export function isDeployed(home: string): boolean {
  return existsSync(identityPath(home));
}

/** Returns undefined for a home that belongs to no deployment. */
export function readIdentity(home: string): Identity | undefined {
  if (!isDeployed(home)) return undefined;
  const path = identityPath(home);
  const refuse = (reason: string): Refusal =>
    new Refusal(`${path} cannot be used: ${reason}. Upgrade Qi, or run qi services deploy again.`);
  let identity: Identity | null;
  try {
    // TextDecoder drops a byte order mark, which an editor may have added.
    identity = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    // A syntax error's own message would quote the key.
    throw refuse(error instanceof SyntaxError ? "it is not JSON" : messageOf(error));
  }
  if (!identity?.version) throw refuse("it names no version of its format");
  if (identity.version !== 1) throw refuse("it is from a newer Qi");
  return identity;
}
