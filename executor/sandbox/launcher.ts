// Starts a sandbox with the directories that its purpose gets: its /tmp, its cache and its layer.
import { mkdtempSync } from "node:fs";
import { join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, statePath } from "../../proto/runtime/paths.ts";
import { removeTree } from "../../proto/runtime/remove.ts";
import type { Attachment, Changes, Purpose } from "../changes/changes.ts";
import { homeVariables } from "./docker.ts";
import { Instance, type Places } from "./instance.ts";
import { Layers, type ViewMounts, withoutLayer } from "./layer/layers.ts";
import { removeInside, removePlantedSettings } from "./layer/storage.ts";
import { CACHE } from "./port.ts";
import { catalogPlaces } from "./view/catalog-places.ts";

export interface Launch extends Pick<Places, "layout" | "holds" | "inlet" | "terminal"> {
  /** What stands at the workspace's path, if that is a copy in `own`. */
  files?: string;
  /** A directory from `makeDirectory`, which ends with the sandbox. */
  own?: string;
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
  tmp: string;
  removedSettings: string[];
}

export class Launcher {
  readonly layers: Layers = new Layers();
  readonly #home: string;
  readonly #changes: Changes;

  constructor(home: string, changes: Changes) {
    this.#home = home;
    this.#changes = changes;
  }

  makeDirectory(): string {
    return mkdtempSync(`${statePath(this.#home, "scratch")}/`);
  }

  /** Throws a Refusal if the sandbox does not start. */
  async start(scope: Scope, sandbox: Sandbox, launch: Launch): Promise<Launched> {
    const {
      own = this.makeDirectory(),
      files = scope.workspace,
      store,
      session,
      forCheck,
      holder,
      purpose = "commands",
      ...rest
    } = launch;
    const { view } = launch.layout;
    const tmp = launch.tmp ?? join(own, "tmp");
    const cache = join(store ?? own, "cache");
    const storage = { layer: join(store ?? own, "layer"), cache, own, onCopy: files !== scope.origin };
    let viewMounts: ViewMounts | undefined;
    let removedSettings: string[] = [];
    let attachment: Attachment | undefined;
    const canWrite = (sandbox.writable || sandbox.kind === "host") && files === scope.workspace && !launch.holds;
    try {
      if (canWrite && scope.session && !scope.unrecorded)
        attachment = await this.#changes.attach(scope, sandbox.kind, purpose);
      if (view) viewMounts = store ? await this.layers.use(view, storage, scope, session) : withoutLayer(view, storage);
      if (forCheck && view && viewMounts) removedSettings = removePlantedSettings(view, viewMounts.mounts);
      if (forCheck && sandbox.kind === "docker") removedSettings = removeContainerSettings(cache);
    } catch (error) {
      void viewMounts?.release();
      void attachment?.release();
      void removeTree(own);
      throw error;
    }
    const places = { ...rest, viewMounts, attachment, files, own, tmp, cache };
    return { instance: await Instance.start(this.#home, scope, sandbox, places, holder), tmp, removedSettings };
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
