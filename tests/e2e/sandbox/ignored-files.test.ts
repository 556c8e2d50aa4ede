import { linkSync, renameSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { EVENT_READ_MS, MAX_IGNORED_FILES, WATCH_IDLE_MS } from "../../../executor/base/limits.ts";
import { SecretSources } from "../../../executor/secrets/sources.ts";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { Home, type Workspace } from "../../support/home.ts";

const FILES = { "src/a/b/main.ts": "", "src/c/main.ts": "", "docs/guide.md": "" };

let home: Home;
let workspace: Workspace;

beforeEach(() => {
  // The clock is ahead, so that no directory counts as recently changed until a test sets it back.
  vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"], now: Date.now() + 60_000 });
  home = new Home();
  workspace = home.workspace(FILES);
});

afterEach(async () => {
  vi.setSystemTime(Date.now() + WATCH_IDLE_MS);
  vi.advanceTimersByTime(2 * EVENT_READ_MS);
  vi.useRealTimers();
  vi.restoreAllMocks();
  syncBuiltinESMExports();
  await home.remove();
});

function scopeOf(policy = {}) {
  return Scope.create({ workspace: workspace.path, origin: workspace.path, environment: home.env, policy });
}

describe("the values in ignored files", () => {
  const SECRET = "k3Jx9Qw7Lm2Zp5Rt";
  const SETTING = `{"password": "${SECRET}"}`;
  let sources: SecretSources;

  beforeEach(async () => {
    vi.setSystemTime(vi.getRealSystemTime());
    workspace.write(".gitignore", "/local\n");
    workspace.write("local/app/config.json", "{}");
    workspace.commit();
    sources = new SecretSources(home.path);
    await sources.search(scopeOf());
  });

  test("a secret written into a known file is collected before the next call", async () => {
    workspace.write("local/app/config.json", SETTING);
    await sources.examine(scopeOf(), []);
    expect([...sources.values]).toContain(SECRET);
  });

  test("a secret written through another link to a known file is collected", async () => {
    linkSync(workspace.at("local/app/config.json"), `${home.root}/link`);
    await sources.examine(scopeOf(), []);
    writeFileSync(`${home.root}/link`, SETTING);
    await sources.examine(scopeOf(), []);
    expect([...sources.values]).toContain(SECRET);
  });

  test.each(["local", ""])("a secret in a known file is collected after ./%s was replaced", async (name) => {
    renameSync(workspace.at(name), `${home.root}/old`);
    workspace.write("local/app/config.json", SETTING);
    await sources.examine(scopeOf(), []);
    expect([...sources.values]).toContain(SECRET);
  });

  test("a new file near the top is read, however many lie deeper", async () => {
    const deep = Array.from({ length: MAX_IGNORED_FILES }, (_, n) => `local/app/deep/${n}.json`);
    for (const name of deep) workspace.write(name, "{}");
    await sources.search(scopeOf());
    workspace.write("local/app/new.json", SETTING);
    await sources.search(scopeOf());
    expect([...sources.values]).toContain(SECRET);
  });
});
