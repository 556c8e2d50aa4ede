// Reads the current workspace's settings, for commands that do not drive a Run.

import { Asks } from "../../../proto/gen/qi/v1/types.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { buildFlagLayer, pathsOf, resolveWorkspace } from "../../settings/flags.ts";
import type { Layer } from "../../settings/layers.ts";
import { resolveSettings, type Settings } from "../../settings/settings.ts";
import { listWarnings } from "../../view/warnings.ts";
import { type Invocation, warn } from "./invocation.ts";

/** Reads the settings and extensions, and warns about any that are ignored. The setup never prompts the user. */
export async function readHeadlessSetup(invocation: Invocation): Promise<SessionSetup> {
  const setup = await SessionSetup.read(invocation, resolveWorkspace(invocation));
  setup.asks = Asks.create();
  for (const warning of listWarnings(setup.extensions, setup.files)) warn(warning);
  return setup;
}

/** Reads the config files that apply to the workspace. Each file is one layer of settings. */
export function readWorkspaceLayers(invocation: Invocation): Promise<Layer[]> {
  return readFileLayers(pathsOf(invocation, resolveWorkspace(invocation)));
}

/** Reads the flags and config files, without loading extensions. */
export async function readSettings(
  invocation: Invocation,
): Promise<{ workspace: string; layers: Layer[]; settings: Settings }> {
  const workspace = resolveWorkspace(invocation);
  const layers = [buildFlagLayer(invocation), ...(await readFileLayers(pathsOf(invocation, workspace)))];
  return { workspace, layers, settings: resolveSettings(layers, workspace, invocation.environment) };
}
