// Encrypts files at rest with AES-256-GCM. The sealing key lies in the directory that it serves, so this keeps
// secrets out of searches, logs and stray copies, and not from someone who can read that directory.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "./disk.ts";

const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export function seal(directory: string, secret: Uint8Array): Buffer {
  return sealWith(sealingKey(directory), secret);
}

export function sealWith(key: Buffer, secret: Uint8Array): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", key, nonce);
  return Buffer.concat([nonce, cipher.update(secret), cipher.final(), cipher.getAuthTag()]);
}

/** Returns undefined if the bytes are damaged or were sealed with another key. */
export function unseal(directory: string, sealed: Buffer): Buffer | undefined {
  return unsealWith(sealingKey(directory), sealed);
}

export function unsealWith(key: Buffer, sealed: Buffer): Buffer | undefined {
  if (key.length !== KEY_BYTES || sealed.length < NONCE_BYTES + TAG_BYTES) return undefined;
  const decipher = createDecipheriv("aes-256-gcm", key, sealed.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  const secret = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
  try {
    return Buffer.concat([secret, decipher.final()]);
  } catch {
    // The tag does not match.
    return undefined;
  }
}

/** Reads the directory's key, and makes one if there is none. */
export function sealingKey(directory: string): Buffer {
  const path = join(directory, "sealing-key.v1");
  if (!existsSync(path)) writeDurably(path, randomBytes(KEY_BYTES));
  return readFileSync(path);
}
