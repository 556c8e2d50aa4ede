// This is Vitest's global set-up. It removes the workers' shared homes at the end, because a worker gets no notice of
// its own end.
import { mkdtempSync, readdirSync, readlinkSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { removeHome } from "./home.ts";

export default function setUp(project: TestProject) {
  const links = mkdtempSync(join(tmpdir(), "qi-test-"));
  project.provide("sharedHomes", links);
  return async () => {
    await Promise.all(readdirSync(links).map((name) => removeHome(readlinkSync(join(links, name)))));
    rmSync(links, { recursive: true });
  };
}
