// One running sandbox, with the proxy and the files that belong to it.
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import type { Writable } from "node:stream";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy, type Sandbox, type SandboxKind, type SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { isDeployed } from "../../proto/rpc/deployment.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { sessionDirectory, socketDirectory } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { quote } from "../../proto/sys/shell.ts";
import { type AllowListProxy, startProxy } from "../network/proxy.ts";
import { encloseLocally } from "./backends/bubblewrap.ts";
import { encloseInDocker } from "./backends/docker.ts";
import { encloseOnHost } from "./backends/host.ts";
import { encloseInSeatbelt } from "./backends/seatbelt.ts";
import type { Layout } from "./layout.ts";
import { type Blueprint, type Enclose, knownAs, WITHOUT_SANDBOX } from "./port.ts";
import { type Command, type Ending, Runner } from "./runner.ts";
import { watching } from "./watch.ts";

/** How a command ended, and what stood in its way. */
export type Outcome = Ending & {
  layout: Layout;
  /** The directory that it had as /tmp. */
  tmp: string;
  /** Why some of the user's caches are read-only, if any should have had a layer. */
  layerProblem?: string;
  /** Files of settings that earlier commands made, and that were removed ahead of this one. */
  removedSettings?: string[];
  refusedHosts: string[];
  /** Protected paths that it made or changed, which have been put back. */
  reverted: string[];
};

export type Places = Pick<
  Blueprint,
  "layout" | "viewMounts" | "attachment" | "files" | "own" | "tmp" | "cache" | "holds" | "inlet" | "terminal"
>;

const START_TIMEOUT_MS = 20_000;
const LOCAL: Partial<Record<NodeJS.Platform, Enclose>> = { linux: encloseLocally, darwin: encloseInSeatbelt };

export class Instance {
  readonly #blueprint: Blueprint;
  readonly #runner: Runner;
  readonly #proxy: AllowListProxy | undefined;

  /** `own` is removed with it. With a `holder`, it has that one's network and proxy. Throws a Refusal if it does not start. */
  static async start(
    home: string,
    { session, origin, environment, skills: named, policy = Policy.create() }: Scope,
    { kind, network }: Sandbox,
    places: Places,
    holder?: Instance,
  ): Promise<Instance> {
    let proxy: AllowListProxy | undefined;
    try {
      const enclose = enclosureOf(home, kind);
      const skills = session && Object.keys(named).length > 0 ? skillsDirectory(home, session) : undefined;
      for (const directory of [places.tmp, places.cache, ...(skills ? [skills] : [])])
        mkdirSync(directory, { recursive: true, mode: 0o700 });
      const socket = join(socketDirectory(home), `${randomBytes(8).toString("hex")}.proxy`);
      if (network && policy.hosts && kind !== "host" && !holder)
        proxy = await startProxy(policy.hosts.names, process.platform === "darwin" ? undefined : socket);
      const shared = holder ? holder.#proxy : proxy;
      const joins = holder && (await holder.#runner.enclosure.handle);
      const reach = { network: network && !policy.hosts, proxy: shared?.address, joins };
      const blueprint = {
        home,
        session: session?.id ?? "",
        workspace: origin,
        environment,
        policy,
        skills,
        ...places,
        ...reach,
      };
      const runner = new Runner(await enclose(blueprint), { GIT_CONFIG_PARAMETERS: gitSettings(kind, places) });
      return new Instance(blueprint, await tried(runner), shared);
    } catch (error) {
      proxy?.close();
      void places.viewMounts?.release();
      void places.attachment?.release();
      void removeTree(places.own);
      throw error;
    }
  }

  private constructor(blueprint: Blueprint, runner: Runner, proxy: AllowListProxy | undefined) {
    this.#blueprint = blueprint;
    this.#runner = runner;
    this.#proxy = proxy;
    // Its mounts would outlive their namespace, and then share an upper directory with the next one's.
    blueprint.viewMounts?.namespace?.ended.addEventListener("abort", this.#abandon);
  }

  readonly #abandon = (): void => void this.#runner.close();

  get alive(): boolean {
    return this.#runner.alive;
  }

  get keyboard(): Writable | undefined {
    return this.#runner.enclosure.keyboard;
  }

  async run(command: Command, layout: Layout): Promise<Outcome> {
    const { own, tmp, files, viewMounts } = this.#blueprint;
    const [ending, put] = await watching(layout.watched, own, tmp, () => this.#runner.run(command));
    const reverted = put.map(({ source, kept }) => relative(files, source) + (kept ? ` (moved to /tmp/${kept})` : ""));
    const refusedHosts = this.#proxy?.takeRefused() ?? [];
    return { ...ending, layout, tmp, layerProblem: viewMounts?.problem, refusedHosts, reverted };
  }

  async close(): Promise<void> {
    await this.#runner.close();
    if (!this.#blueprint.joins) this.#proxy?.close();
    const { own, viewMounts, attachment } = this.#blueprint;
    await attachment?.release();
    viewMounts?.namespace?.ended.removeEventListener("abort", this.#abandon);
    void viewMounts?.release();
    void removeTree(own);
  }
}

/** Signing keys are out of reach. Git LFS writes even to show a diff, so in a read-only repository it uses /tmp. */
function gitSettings(kind: SandboxKind, { layout, tmp }: Places): string {
  const isReadOnly = kind !== "host" && !layout.trees.some(({ writable }) => writable);
  const lfs = isReadOnly ? [`lfs.storage=${knownAs(kind, tmp, "/tmp")}/.qi-lfs`] : [];
  return ["commit.gpgsign=false", "tag.gpgsign=false", ...lfs].map(quote).join(" ");
}

export function skillsDirectory(home: string, session: SessionRef): string {
  return join(sessionDirectory(home, session), "skills");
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
    `The sandbox does not start: ${(runner.diagnostics + said).trim() || "it gave no reason"}\n${runner.enclosure.advice}`,
  );
}
