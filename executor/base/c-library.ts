// Calls functions of the system's C library that Node does not have.
import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";
import type Koffi from "koffi";

type CFunction = (...args: unknown[]) => number;

const functions = new Map<string, CFunction>();

/** Returns the function with that C prototype. */
export function loadC(prototype: string): CFunction {
  const call: CFunction = functions.get(prototype) ?? loadKoffi().load(null).func(prototype);
  functions.set(prototype, call);
  return call;
}

/** Calls the function with that C prototype, which must return 0 for success. Returns the errno, or 0. */
export function callC(prototype: string, ...args: unknown[]): number {
  const koffi = loadKoffi();
  return loadC(prototype)(...args) === 0 ? 0 : koffi.errno();
}

/** Adds the NUL that ends a string in C. A `string` must have one character for each byte (latin1). */
export function toCString(text: Buffer | string): Buffer {
  return Buffer.concat([typeof text === "string" ? Buffer.from(text, "latin1") : text, Buffer.of(0)]);
}

/** Throws an error like Node's own, unless `errno` is 0. */
export function throwErrno(errno: number, message: string): void {
  if (errno === 0) return;
  const code = getSystemErrorName(-errno);
  throw Object.assign(new Error(`${code}: ${message}`), { code });
}

function loadKoffi(): typeof Koffi {
  return createRequire(import.meta.url)("koffi");
}
