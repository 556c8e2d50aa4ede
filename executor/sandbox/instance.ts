// One running sandbox, with the proxy and the files that belong to it.
import { randomBytes } from "node:crypto";
import { mkdirSync, readlinkSync, symlinkSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { execa } from "execa";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy, type Sandbox, type SandboxKind } from "../../proto/gen/qi/v1/types.ts";
import { isDeployed } from "../../proto/runtime/deployment.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { socketDirectory } from "../../proto/runtime/paths.ts";
import { type AllowListProxy, startProxy } from "../network/proxy.ts";
import { look } from "../workspace/places.ts";
import { removeTree } from "../workspace/scratch.ts";
import type { Cover } from "./covers.ts";
import { encloseInDocker } from "./docker.ts";
import { encloseOnHost } from "./host.ts";
import type { Layout } from "./layout.ts";
import { encloseLocally } from "./local.ts";
import { type Blueprint, type Enclose, WITHOUT_SANDBOX } from "./port.ts";
import { type Command, type Ending, Runner } from "./runner.ts";
import { encloseInSeatbelt } from "./seatbelt.ts";

/** How a command ended, and what stood in its way. */
export type Outcome = Ending & {
  covers: Cover[];
  refusedHosts: string[];
  /** Protected paths that it made or changed, which have been put back. */
  reverted: string[];
};

const START_TIMEOUT_MS = 20_000;
const LOCAL: Partial<Record<NodeJS.Platform, Enclose>> = { linux: encloseLocally, darwin: encloseInSeatbelt };

export class Instance {
  readonly #blueprint: Blueprint;
  readonly #runner: Runner;
  readonly #proxy: AllowListProxy | undefined;

  /** `own` is removed with it. Throws a Refusal if it does not start. */
  static async start(
    home: string,
    { session, origin, environment, policy = Policy.create() }: Scope,
    { kind, network }: Sandbox,
    places: Pick<Blueprint, "layout" | "files" | "own" | "tmp" | "cache">,
  ): Promise<Instance> {
    let proxy: AllowListProxy | undefined;
    try {
      const enclose = enclosureOf(home, kind);
      for (const directory of [places.tmp, places.cache]) mkdirSync(directory, { recursive: true, mode: 0o700 });
      const socket = join(socketDirectory(home), `${randomBytes(8).toString("hex")}.proxy`);
      if (network && policy.hosts && kind !== "host")
        proxy = await startProxy(policy.hosts.names, process.platform === "darwin" ? undefined : socket);
      const reach = { network: network && !policy.hosts, proxy: proxy?.address };
      const blueprint = {
        home,
        session: session?.id ?? "",
        workspace: origin,
        environment,
        policy,
        ...places,
        ...reach,
      };
      return new Instance(blueprint, await tried(new Runner(await enclose(blueprint))), proxy);
    } catch (error) {
      proxy?.close();
      void removeTree(places.own);
      throw error;
    }
  }

  private constructor(blueprint: Blueprint, runner: Runner, proxy: AllowListProxy | undefined) {
    this.#blueprint = blueprint;
    this.#runner = runner;
    this.#proxy = proxy;
  }

  get alive(): boolean {
    return this.#runner.alive;
  }

  async run(command: Command, { covers, watched }: Layout): Promise<Outcome> {
    const ending = await this.#runner.run(command);
    const refusedHosts = this.#proxy?.takeRefused() ?? [];
    return { ...ending, covers, refusedHosts, reverted: await this.#revert(watched) };
  }

  async close(): Promise<void> {
    await this.#runner.close();
    this.#proxy?.close();
    void removeTree(this.#blueprint.own);
  }

  /** It may be the user who has just made one of these, so it is moved to /tmp and not deleted. */
  async #revert(watched: Layout["watched"]): Promise<string[]> {
    const { files, tmp } = this.#blueprint;
    const reverted: string[] = [];
    for (const { source, link } of watched) {
      const stats = look(source);
      if (link ? stats?.isSymbolicLink() && readlinkSync(source) === link : !stats) continue;
      const aside = `${basename(source)}-${randomBytes(4).toString("hex")}`;
      if (stats) await execa("mv", [source, join(tmp, aside)]).catch(() => removeTree(source));
      if (link) symlinkSync(link, source);
      reverted.push(relative(files, source) + (stats ? ` (moved to /tmp/${aside})` : ""));
    }
    return reverted;
  }
}

function enclosureOf(home: string, kind: SandboxKind): Enclose {
  if (kind !== "local" && isDeployed(home))
    throw new Refusal(
      "A deployment runs commands only in its local sandbox, which hides its certificate. Use --sandbox local.",
    );
  const enclose = { local: LOCAL[process.platform], docker: encloseInDocker, host: encloseOnHost, no_kind: undefined }[
    kind
  ];
  if (!enclose)
    throw new Refusal(`Qi has no sandbox for ${process.platform}. On Windows, use WSL2. ${WITHOUT_SANDBOX}`);
  return enclose;
}

async function tried(runner: Runner): Promise<Runner> {
  let said = "";
  const onOutput = (chunk: Buffer): void => {
    said += chunk;
  };
  const ending = await runner.run({ line: ":", timeoutMs: START_TIMEOUT_MS, onOutput });
  if (ending.how === "exited" && ending.exitCode === 0) return runner;
  await runner.close();
  throw new Refusal(
    `The sandbox does not start: ${(runner.diagnostics + said).trim() || "it gave no reason"}\n${runner.advice}`,
  );
}
