import { chmodSync, cpSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll } from "vitest";
import { NATIVE_MODULES, ROOT } from "./home.ts";

/** Copies the built Qi for another user, who may not be able to read the checkout. Returns the copy's program. */
export function installedCopy() {
  const root = mkdtempSync("/var/tmp/qi-installed-");
  chmodSync(root, 0o755);
  for (const name of ["package.json", "dist", ...NATIVE_MODULES])
    cpSync(join(ROOT, name), join(root, name), { recursive: true });
  afterAll(() => rmSync(root, { recursive: true }));
  return join(root, "dist/qi.cjs");
}
