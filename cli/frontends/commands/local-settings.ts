// Reads the settings of the current workspace, for a command that drives no Run.

import { Asks } from "../../../proto/gen/qi/v1/types.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { buildFlagLayer, pathsOf, resolveWorkspace } from "../../settings/flags.ts";
import type { Layer } from "../../settings/layers.ts";
import { resolveSettings, type Settings } from "../../settings/settings.ts";
import { listWarnings } from "../../view/warnings.ts";
import { type Invocation, warn } from "./invocation.ts";

/** Reads the extensions too, and warns of what is left out. Nobody can be asked anything under these settings. */
export async function readHeadlessSetup(invocation: Invocation): Promise<SessionSetup> {
  const setup = await SessionSetup.read(invocation, resolveWorkspace(invocation));
  setup.asks = Asks.create();
  for (const warning of listWarnings(setup.extensions, setup.files)) warn(warning);
  return setup;
}

export function readWorkspaceLayers(invocation: Invocation): Promise<Layer[]> {
  return readFileLayers(pathsOf(invocation, resolveWorkspace(invocation)));
}

/** Reads the flags and the files of settings, and no extension. */
export async function readSettings(
  invocation: Invocation,
): Promise<{ workspace: string; layers: Layer[]; settings: Settings }> {
  const workspace = resolveWorkspace(invocation);
  const layers = [buildFlagLayer(invocation), ...(await readFileLayers(pathsOf(invocation, workspace)))];
  return { workspace, layers, settings: resolveSettings(layers, workspace, invocation.environment) };
}
