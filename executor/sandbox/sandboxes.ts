import { mkdirSync, mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox, SandboxKind, SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { projectDirectory, sessionDirectory, statePath } from "../../proto/runtime/paths.ts";
import { Feedback } from "../feedback.ts";
import { copyWorkspace, removeTree } from "../workspace/scratch.ts";
import { encloseOnHost } from "./host.ts";
import { encloseLocally, WITHOUT_SANDBOX } from "./local.ts";
import type { Blueprint, Enclose } from "./port.ts";
import { Runner } from "./runner.ts";

/**
 * Where a command runs: in the Session's long-lived sandbox; in a fresh one that no earlier command
 * could have touched; or, given a function, in a fresh one over a throwaway copy of the workspace
 * that the function may change first.
 */
export type Placement = "session" | "fresh" | ((copy: string) => void);

const ENCLOSURES: Partial<Record<SandboxKind, Enclose>> = { local: encloseLocally, host: encloseOnHost };
const START_TIMEOUT_MS = 20_000;

export class Sandboxes {
  readonly #home: string;
  /** Each Session's sandbox, while no command runs in it. */
  readonly #idle = new Map<string, { runner: Runner; made: string }>();

  constructor(home: string) {
    this.#home = home;
    mkdirSync(scratchDirectory(home), { recursive: true, mode: 0o700 });
    // What an executor that died left behind.
    for (const name of readdirSync(scratchDirectory(home))) void removeTree(join(scratchDirectory(home), name));
  }

  async use<T>(
    scope: Scope,
    sandbox: Sandbox,
    where: Placement,
    signal: AbortSignal,
    work: (runner: Runner) => Promise<T>,
  ): Promise<T> {
    const { workspace, environment } = scope;
    const common = { home: this.#home, workspace, files: workspace, environment, ...sandbox };
    try {
      return await (where === "session"
        ? this.#inSession(required(scope.session, "session"), common, work)
        : inFresh(common, where, work, signal));
    } catch (error) {
      throw error instanceof Refusal ? new Feedback("SANDBOX_UNAVAILABLE", error.message) : error;
    }
  }

  async release({ id }: SessionRef): Promise<void> {
    const idle = this.#idle.get(id);
    this.#idle.delete(id);
    await idle?.runner.close();
  }

  async #inSession<T>(session: SessionRef, common: Common, work: (runner: Runner) => Promise<T>): Promise<T> {
    const made = JSON.stringify(common);
    const idle = this.#idle.get(session.id);
    let runner = idle?.made === made && idle.runner.alive ? idle.runner : undefined;
    if (runner) this.#idle.delete(session.id);
    else await this.release(session);
    runner ??= await start({
      ...common,
      tmp: join(sessionDirectory(this.#home, session), "tmp"),
      cache: join(projectDirectory(this.#home, session.project), "cache"),
    });
    try {
      return await work(runner);
    } finally {
      this.#idle.set(session.id, { runner, made });
    }
  }
}

type Common = Omit<Blueprint, "tmp" | "cache"> & { kind: SandboxKind };

/** Throws a Refusal that says how to get a sandbox, if this kind does not work here. */
export function probe(
  home: string,
  kind: SandboxKind,
  workspace: string,
  environment: Scope["environment"],
): Promise<void> {
  return inFresh(
    { home, kind, workspace, files: workspace, environment, writable: false, network: false },
    "fresh",
    async () => {},
  );
}

/** Where fresh sandboxes keep their files. */
function scratchDirectory(home: string): string {
  return statePath(home, "scratch");
}

async function inFresh<T>(
  common: Common,
  where: Exclude<Placement, "session">,
  work: (runner: Runner) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const root = mkdtempSync(`${scratchDirectory(common.home)}/`);
  let runner: Runner | undefined;
  try {
    const scratch = where !== "fresh" ? { files: join(root, "workspace"), writable: true } : undefined;
    if (scratch) await copyWorkspace(common.workspace, scratch.files, signal);
    if (scratch && where !== "fresh") where(scratch.files);
    runner = await start({ ...common, ...scratch, tmp: join(root, "tmp"), cache: join(root, "cache") });
    return await work(runner);
  } finally {
    await runner?.close();
    void removeTree(root);
  }
}

async function start(blueprint: Blueprint & Common): Promise<Runner> {
  const enclose = ENCLOSURES[blueprint.kind];
  if (!enclose) throw new Refusal(`This Qi has no ${blueprint.kind} sandbox. Use --sandbox local.`);
  for (const directory of [blueprint.tmp, blueprint.cache]) mkdirSync(directory, { recursive: true, mode: 0o700 });
  const runner = new Runner(enclose, blueprint);
  let said = "";
  const onOutput = (chunk: Buffer): void => {
    said += chunk;
  };
  const ending = await runner.run({ line: ":", timeoutMs: START_TIMEOUT_MS, onOutput });
  if (ending.how === "exited" && ending.exitCode === 0) return runner;
  await runner.close();
  throw new Refusal(
    `The sandbox does not start: ${(runner.diagnostics + said).trim() || "it gave no reason"}\n` +
      "bubblewrap needs user namespaces. Containers often forbid them, and Ubuntu 24.04 and later need an AppArmor " +
      `profile that gives bwrap the userns rule.\n${WITHOUT_SANDBOX}`,
  );
}
