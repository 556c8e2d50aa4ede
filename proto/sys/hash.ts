import { hash } from "node:crypto";

/** Returns the hash in hex. */
export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}
