// Starts a sandbox with the directories that its purpose gets: its /tmp, its cache and its layer.
import { join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import type { Attachment, Changes, Purpose } from "../changes/changes.ts";
import { makeScratchDirectory } from "../files/scratch-directory.ts";
import { homeVariables } from "./backends/docker.ts";
import { Instance, type Places } from "./instance.ts";
import { Layers, type ViewMounts, withoutLayer } from "./layer/layers.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { removeInside, removePlantedSettings } from "./layer/storage.ts";
import type { Layout } from "./layout.ts";
import { Overlays, type Throwaway } from "./overlays.ts";
import { CACHE } from "./port.ts";
import { catalogPlaces } from "./view/catalog-places.ts";

export interface Launch extends Pick<Places, "layout" | "holds" | "inlet" | "terminal"> {
  /** With it, a view that ends with the sandbox stands at the workspace's path. */
  throwaway?: Throwaway;
  /** Without it, the sandbox has a /tmp of its own. */
  tmp?: string;
  /** The directory that keeps its cache and its layer. Without it, it has no layer, and its cache ends with it. */
  store?: string;
  /** The Session whose Run keeps that layer open. */
  session?: string;
  /** It runs a check, so no file of settings that a command made may be in its home. */
  forCheck?: boolean;
  /** The sandbox whose network it has. */
  holder?: Instance;
  /** Without it, nothing runs in the sandbox between commands. */
  purpose?: Purpose;
}

export interface Launched {
  instance: Instance;
  layout: Layout;
  tmp: string;
  removedSettings: string[];
}

export class Launcher {
  readonly layers: Layers = new Layers();
  readonly #home: string;
  readonly #changes: Changes;
  readonly #overlays: Overlays;

  constructor(home: string, changes: Changes) {
    this.#home = home;
    this.#changes = changes;
    this.#overlays = new Overlays(changes);
  }

  makeDirectory(): string {
    return makeScratchDirectory(this.#home);
  }

  /** Throws a Refusal if the sandbox does not start. */
  async start(scope: Scope, sandbox: Sandbox, launch: Launch): Promise<Launched> {
    const { store, session, forCheck, holder, throwaway, purpose = "commands", holds, inlet, terminal } = launch;
    const { view } = launch.layout;
    const own = this.makeDirectory();
    const tmp = launch.tmp ?? join(own, "tmp");
    const cache = join(store ?? own, "cache");
    const onCopy = throwaway !== undefined || scope.workspace !== scope.origin;
    const storage = { layer: join(store ?? own, "layer"), cache, own, onCopy };
    const canWrite = (sandbox.writable || sandbox.kind === "host") && !throwaway && !holds;
    let viewMounts: ViewMounts | undefined;
    let attachment: Attachment | undefined;
    let removedSettings: string[] = [];
    let workspace: Pick<Places, "layout" | "files">;
    try {
      if (canWrite && scope.session && !scope.unrecorded)
        attachment = await this.#changes.attach(scope, sandbox.kind, purpose);
      if (view) viewMounts = store ? await this.layers.use(view, storage, scope, session) : withoutLayer(view, storage);
      if (forCheck && view && viewMounts) removedSettings = removePlantedSettings(view, viewMounts.mounts);
      if (forCheck && sandbox.kind === "docker") removedSettings = removeContainerSettings(cache);
      workspace = await this.#placeWorkspace(scope, sandbox, launch, own, viewMounts?.namespace);
    } catch (error) {
      void viewMounts?.release();
      void attachment?.release();
      void removeTree(own);
      throw error;
    }
    const places = { ...workspace, holds, inlet, terminal, viewMounts, attachment, own, tmp, cache };
    const instance = await Instance.start(this.#home, scope, sandbox, places, holder);
    return { instance, layout: workspace.layout, tmp, removedSettings };
  }

  async #placeWorkspace(
    scope: Scope,
    sandbox: Sandbox,
    { layout, throwaway, session }: Launch,
    own: string,
    namespace: MountNamespace | undefined,
  ): Promise<Pick<Places, "layout" | "files">> {
    const writable = (sandbox.writable && scope.policy?.writable) || [];
    if (throwaway) return this.#overlays.makeThrowaway(scope, layout, { own, namespace, writable }, throwaway);
    const files = scope.workspace;
    const isApart = !session && sandbox.kind === "local" && process.platform === "linux";
    if (isApart) return { files, layout: this.#overlays.withUsersDependencies(scope, layout) };
    return { files, layout: await this.#overlays.withShared(scope, layout, namespace) };
  }
}

/** In a container the cache is the home, and every file of settings in it is one that a command made. */
function removeContainerSettings(cache: string): string[] {
  const places = catalogPlaces({ environment: homeVariables(cache), origin: "/" });
  const names = places
    .filter(({ kind, path }) => kind === "settings" && isWithin(cache, path))
    .map(({ path }) => relative(cache, path));
  return names.filter((name) => removeInside(cache, name)).map((name) => join(CACHE, name));
}
