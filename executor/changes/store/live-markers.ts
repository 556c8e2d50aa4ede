// A marker file exists for each open recording. After a crash, the leftover markers show which ones to finalise.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { codeOf } from "../../../proto/sys/errors.ts";

const SUFFIX = ".v1";

export interface Marker {
  recording: string;
  /** Only the fields that recovery needs are stored, so it has no environment. */
  scope: Scope;
  /**
   * The id of the scan index (see record/scan-index.ts) that the recording uses, if any. That protects the index from
   * eviction.
   */
  scanIndex?: string;
}

export function writeMarker(directory: string, marker: Marker): void {
  const { session, segment, run, workspace, origin, policy, undoBudgetBytes } = marker.scope;
  const scope = Scope.create({ session, segment, run, workspace, origin, policy, undoBudgetBytes });
  const path = join(directory, "live", marker.recording);
  mkdirSync(join(directory, "live"), { recursive: true, mode: 0o700 });
  writeFileSync(
    path,
    JSON.stringify({ ...marker, scope: Buffer.from(Scope.encode(scope).finish()).toString("base64") }),
  );
  renameSync(path, path + SUFFIX);
}

export function removeMarker(directory: string, recording: string): void {
  rmSync(join(directory, "live", recording + SUFFIX), { force: true });
}

export function readMarkers(directory: string): Marker[] {
  const names = ignoreMissingFile(() => readdirSync(join(directory, "live"))) ?? [];
  return names.flatMap((name) => {
    // A power cut can leave a marker empty.
    const text = name.endsWith(SUFFIX) && ignoreMissingFile(() => readFileSync(join(directory, "live", name), "utf8"));
    if (!text) return [];
    const marker = JSON.parse(text);
    return { ...marker, scope: Scope.decode(Buffer.from(marker.scope, "base64")) };
  });
}

function ignoreMissingFile<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
