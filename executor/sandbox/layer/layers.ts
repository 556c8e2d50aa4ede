// A layer is the private, writable top of the user's toolchains: a command sees their caches at the real paths,
// and all that it writes there lands in the layer. A project has one, and so has each MCP server.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { messageOf } from "../../../proto/sys/errors.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { Turns } from "../../base/queues.ts";
import { look } from "../../files/places.ts";
import type { Mount } from "../layout.ts";
import { isLayered, type Place, type View } from "../view/view.ts";
import { MountNamespace } from "./namespace.ts";
import { reconcile } from "./reconcile.ts";
import { folderName, mountFor, type Storage, wantsOverlay } from "./storage.ts";

/** A view's places, ready for one sandbox to mount. */
export interface ViewMounts {
  mounts: Mount[];
  /** The sandbox has to start inside it. */
  namespace?: MountNamespace;
  /** Why some caches that should have an overlay have none. */
  problem?: string;
  release(): Promise<void>;
}

interface Layer {
  namespace?: MountNamespace;
  problem?: string;
  /** By folder name, the places that were tried, and whether each has its overlay. */
  overlaid: Map<string, boolean>;
  /** The sandboxes and the Runs that keep it open. */
  users: Set<unknown>;
  /** The Runs that have seen the user's latest changes. */
  current: Set<string>;
}

/** For a sandbox with no layer, whose private directories are new and end with it. */
export function withoutLayer(view: View, storage: Storage): ViewMounts {
  return {
    mounts: view.places.flatMap((place) => mountFor(place, storage, false)),
    release: async (): Promise<void> => {},
  };
}

export class Layers {
  /** By directory. */
  readonly #open = new Map<string, Layer>();
  readonly #turns = new Turns();

  /** With a `session`, the layer stays open until `release`, so that a Run's checks need not mount it again. */
  use(view: View, storage: Storage, scope: Scope, session?: string): Promise<ViewMounts> {
    const directory = storage.layer;
    return this.#turns.take(directory, async () => {
      const layer = await this.#layerAt(directory, scope);
      const user = Symbol("sandbox");
      layer.users.add(user);
      if (session) layer.users.add(session);
      const release = (): Promise<void> => this.#leave(directory, user);
      try {
        await prepare(layer, view, storage, scope.segment);
        const isOverlaid = (place: Place): boolean =>
          wantsOverlay(place, storage) && layer.overlaid.get(folderName(place)) === true;
        const mounts = view.places.flatMap((place) => mountFor(place, storage, isOverlaid(place)));
        return { mounts, namespace: layer.namespace, problem: layer.problem, release };
      } catch (error) {
        void release();
        throw error;
      }
    });
  }

  /** For when a command has run outside the sandbox, and may have changed the user's caches. */
  markStale(): void {
    for (const { current } of this.#open.values()) current.clear();
  }

  async release(session: string): Promise<void> {
    await Promise.all([...this.#open.keys()].map((directory) => this.#leave(directory, session)));
  }

  async #layerAt(directory: string, scope: Scope): Promise<Layer> {
    const known = this.#open.get(directory);
    if (known && !known.namespace?.ended.aborted) return known;
    const layer: Layer = { overlaid: new Map(), users: new Set(), current: new Set() };
    try {
      if (process.platform !== "linux") throw new Error("only Linux has overlayfs");
      layer.namespace = await MountNamespace.open(scope);
    } catch (error) {
      layer.problem = messageOf(error);
    }
    this.#open.set(directory, layer);
    return layer;
  }

  #leave(directory: string, user: unknown): Promise<void> {
    return this.#turns.take(directory, async () => {
      const layer = this.#open.get(directory);
      if (!layer?.users.delete(user) || layer.users.size > 0) return;
      this.#open.delete(directory);
      await layer.namespace?.close();
    });
  }
}

/** Mounts the overlays that are missing, and brings those that are live up to date once for each Run. */
async function prepare(layer: Layer, view: View, storage: Storage, segment: string): Promise<void> {
  const { namespace, overlaid, current } = layer;
  if (!namespace) return;
  const folderOf = (place: Place): string => join(storage.layer, folderName(place));
  const wanted = view.places.filter((place) => wantsOverlay(place, storage));
  const missing = wanted.filter((place) => !overlaid.has(folderName(place)));
  const stale = current.has(segment) ? [] : wanted.filter((place) => overlaid.get(folderName(place)));
  current.add(segment);
  for (const place of view.places.filter(isLayered)) {
    // The user has deleted this cache, so the changes to it mean nothing now.
    const orphaned = !look(place.path) && look(join(folderOf(place), "lower"));
    if (orphaned && !overlaid.get(folderName(place))) await removeTree(folderOf(place));
  }
  for (const place of [...missing, ...stale]) await reconcile(join(folderOf(place), "upper"), place.path);
  if (stale.length > 0) await namespace.refresh(storage.layer, stale.map(folderName));
  if (missing.length === 0) return;
  for (const place of missing) {
    for (const name of ["upper", "work", "merged"]) mkdirSync(join(folderOf(place), name), { recursive: true });
    if (!look(join(folderOf(place), "lower"))) symlinkSync(place.path, join(folderOf(place), "lower"));
  }
  const complaint = await namespace.mount(storage.layer, missing.map(folderName));
  for (const name of missing.map(folderName)) overlaid.set(name, namespace.isMounted(storage.layer, name));
  if (missing.some((place) => !overlaid.get(folderName(place))))
    layer.problem = `overlayfs could not be mounted (${complaint.split("\n")[0]?.replace(/^.*merged: /, "")})`;
}
