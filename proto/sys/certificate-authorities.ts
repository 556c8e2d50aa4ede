import { readFileSync } from "node:fs";
import { messageOf, Refusal } from "./errors.ts";

const VARIABLES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];

/** Reads the private certificate authorities that an environment names, as PEM. */
export function readCertificateAuthorities(environment: Readonly<Record<string, string | undefined>>): string {
  const certificates: string[] = [];
  for (const variable of VARIABLES) {
    const path = environment[variable];
    if (!path) continue;
    try {
      certificates.push(readFileSync(path, "utf8"));
    } catch (error) {
      throw new Refusal(`${variable} cannot be read: ${messageOf(error)}. Point it at a PEM file, or unset it.`);
    }
  }
  return certificates.filter(Boolean).join("\n");
}
