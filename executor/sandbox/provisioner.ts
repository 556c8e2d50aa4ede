// Prepares a sandbox's resources and starts it. The resources are its /tmp, its cache, its layer (the private overlays
// on toolchain directories) and its attachment to the recorder of changes for undo.

import { join, relative } from "node:path";
import { hasMounts } from "../../proto/domain/sandboxes.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { makeScratchDirectory } from "../files/scratch-directory.ts";
import { listToolchainPaths } from "../files/toolchains/paths.ts";
import { SANDBOX_CACHE } from "./backends/backend.ts";
import { homeVariables } from "./backends/docker.ts";
import type { ChangeRecorder, RecorderAttachment, SandboxPurpose } from "./change-recorder.ts";
import { Layers, type ViewMounts, withoutLayer } from "./layer/layers.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { removeInside, removePlantedSettings } from "./layer/storage.ts";
import type { Layout } from "./layout.ts";
import { RunningSandbox, type SandboxResources } from "./running-sandbox.ts";
import type { ThrowawayView } from "./throwaway-copy.ts";
import { WorkspaceOverlays } from "./workspace-overlays.ts";

export interface SandboxRequest
  extends Pick<SandboxResources, "layout" | "holdsNetwork" | "forwarderDirectory" | "terminal"> {
  /** If this is given, the workspace is replaced by a temporary overlay or copy that is discarded with the sandbox. */
  throwaway?: ThrowawayView;
  /** By default the sandbox gets an empty /tmp of its own. */
  tmp?: string;
  /** The directory that persists the cache and the layer. Without it there is no layer, and the cache is temporary. */
  store?: string;
  /** The Session whose Run keeps that layer open. */
  session?: string;
  /** The sandbox runs a check, so toolchain settings files that earlier commands created are removed first. */
  forCheck?: boolean;
  /** The sandbox whose network this one joins. */
  holder?: RunningSandbox;
  /** The default is "commands". */
  purpose?: SandboxPurpose;
}

export interface Provisioned {
  instance: RunningSandbox;
  layout: Layout;
  tmp: string;
  removedSettings: string[];
}

export class Provisioner {
  readonly layers: Layers = new Layers();
  readonly #home: string;
  readonly #recorder: ChangeRecorder;
  readonly #overlays: WorkspaceOverlays;

  constructor(home: string, recorder: ChangeRecorder) {
    this.#home = home;
    this.#recorder = recorder;
    this.#overlays = new WorkspaceOverlays(recorder);
  }

  makeDirectory(): string {
    return makeScratchDirectory(this.#home);
  }

  /** Throws a Refusal if the sandbox does not start. */
  async start(scope: Scope, sandbox: Sandbox, request: SandboxRequest): Promise<Provisioned> {
    const { store, session, forCheck, throwaway, holdsNetwork } = request;
    const { view } = request.layout;
    const scratch = this.makeDirectory();
    const tmp = request.tmp ?? join(scratch, "tmp");
    const cache = join(store ?? scratch, "cache");
    const onCopy = throwaway !== undefined || scope.workspace !== scope.origin;
    const storage = { layer: join(store ?? scratch, "layer"), cache, scratch, onCopy };
    const canWrite = (sandbox.writable || sandbox.kind === "host") && !throwaway && !holdsNetwork;
    let viewMounts: ViewMounts | undefined;
    let attachment: RecorderAttachment | undefined;
    let removedSettings: string[] = [];
    let workspace: Pick<SandboxResources, "layout" | "files">;
    try {
      const isRecorded = canWrite && scope.session && !scope.unrecorded;
      const purpose = isRecorded ? (request.purpose ?? "commands") : "unrecorded";
      if (isRecorded || sandbox.kind === "landlock")
        attachment = await this.#recorder.attach(scope, sandbox.kind, purpose);
      if (view && store && hasMounts(sandbox.kind)) viewMounts = await this.layers.use(view, storage, scope, session);
      else if (view) viewMounts = withoutLayer(view, storage);
      if (forCheck && view && viewMounts) removedSettings = removePlantedSettings(view, viewMounts.mounts);
      if (forCheck && sandbox.kind === "docker") removedSettings = removeContainerSettings(cache);
      workspace = await this.#placeWorkspace(scope, sandbox, request, scratch, viewMounts?.namespace);
    } catch (error) {
      void viewMounts?.release();
      void attachment?.release();
      void removeTree(scratch);
      throw error;
    }
    const { forwarderDirectory, terminal, holder } = request;
    const resources = {
      ...workspace,
      holdsNetwork,
      forwarderDirectory,
      terminal,
      viewMounts,
      attachment,
      scratch,
      tmp,
      cache,
    };
    const instance = await RunningSandbox.start(this.#home, scope, sandbox, resources, holder);
    return { instance, layout: workspace.layout, tmp, removedSettings };
  }

  /** Chooses the host directory that backs the workspace, and adds the mounts for a worktree's shared dependencies. */
  async #placeWorkspace(
    scope: Scope,
    sandbox: Sandbox,
    { layout, throwaway, session }: SandboxRequest,
    scratch: string,
    namespace: MountNamespace | undefined,
  ): Promise<Pick<SandboxResources, "layout" | "files">> {
    if (throwaway) {
      const writable = sandbox.writable ? (scope.policy?.writable ?? []) : [];
      const place = { scratch, namespace, writable, hasMounts: hasMounts(sandbox.kind) };
      return this.#overlays.makeThrowaway(scope, layout, place, throwaway);
    }
    const files = scope.workspace;
    const isOutsideProjectLayer = !session && sandbox.kind === "local" && hasMounts("local");
    if (isOutsideProjectLayer) return { files, layout: this.#overlays.withUsersDependencies(scope, layout) };
    return { files, layout: await this.#overlays.withShared(scope, layout, namespace) };
  }
}

/**
 * Removes toolchain settings files from the cache. That is a container's home, so only a command can have created them.
 */
function removeContainerSettings(cache: string): string[] {
  const toolchainPaths = listToolchainPaths({ environment: homeVariables(cache), origin: "/" });
  const names = toolchainPaths
    .filter(({ kind, path }) => kind === "settings" && isWithin(cache, path))
    .map(({ path }) => relative(cache, path));
  return names.filter((name) => removeInside(cache, name)).map((name) => join(SANDBOX_CACHE, name));
}
