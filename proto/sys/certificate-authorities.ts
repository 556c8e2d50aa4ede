import { readFileSync } from "node:fs";
import { messageOf, Refusal } from "./errors.ts";

/** The private certificate authorities that an environment names, as PEM. */
export function authoritiesOf(environment: Readonly<Record<string, string | undefined>>): string {
  return ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]
    .map((name) => {
      try {
        return environment[name] ? readFileSync(environment[name], "utf8") : "";
      } catch (error) {
        throw new Refusal(`${name} cannot be read: ${messageOf(error)}. Point it at a PEM file, or unset it.`);
      }
    })
    .filter(Boolean)
    .join("\n");
}
