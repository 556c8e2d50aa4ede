// Adds to a workspace diff what the gate needs: the snapshots for each check's runs, and what has changed since the
// diff before.
import type { CheckSnapshots, Drift } from "../../../proto/gen/qi/v1/checks.ts";
import type { WorkspaceDiff } from "../../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { MAX_LISTED_CHANGES } from "../../base/limits.ts";
import { isCode } from "../../files/code.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { isDirectoryChange } from "../report/summary.ts";
import type { Workspace } from "../workspace.ts";
import { isLeftByTests } from "./listing.ts";
import { hasAlteredPackages } from "./packages.ts";
import { ChangedFiles } from "./views.ts";

type CheckFacts = Pick<
  WorkspaceDiff,
  "snapshot" | "checks" | "uncertain" | "ignoredStamp" | "drift" | "differsOnlyInPackages"
>;

/** The files at one diff, and how many changes to each the segment had recorded by then. */
interface FilesAtDiff {
  segment: string;
  snapshot: string;
  files: Map<string, string>;
  changeCounts: Map<string, number>;
}

const MAX_NAMED_DRIFT = 10;

export class Snapshots {
  #last: FilesAtDiff | undefined;

  /** `own` is the segment's recording. With `hasWriter`, a background task may have made some of its changes. */
  async describe(workspace: Workspace, own: ChangeSet, hasWriter: boolean): Promise<CheckFacts> {
    const { checks, segment } = workspace.scope;
    const changed = await ChangedFiles.load(workspace, own);
    const { listing } = changed;
    const changeCounts = new Map([...own.histories].map(([path, history]) => [path, history.length]));
    const current = { segment, snapshot: listing.snapshot(), files: listing.files, changeCounts };
    const before = this.#last?.segment === segment ? this.#last : undefined;
    this.#last = current;
    const snapshotsOf = (check: (typeof checks)[number]): CheckSnapshots => {
      const { original, baseline, proof, altered } = changed.viewsFor(check);
      return {
        check: check.name,
        original: listing.snapshot(original),
        baseline: listing.snapshot(baseline),
        proof: listing.snapshot(proof),
        altered: altered.slice(0, MAX_LISTED_CHANGES).map(({ name }) => name),
        onlyAdded: altered.every(({ usersCheck }) => !usersCheck),
      };
    };
    const snapshots = checks.map(snapshotsOf);
    const hasUsersSources = snapshots.some(({ baseline }) => baseline === current.snapshot);
    return {
      snapshot: current.snapshot,
      checks: snapshots,
      differsOnlyInPackages: hasUsersSources && (await hasAlteredPackages(workspace)),
      uncertain: changed.isUncertain,
      ignoredStamp: stampIgnoredChanges(own, listing.files),
      drift: before && before.snapshot !== current.snapshot ? describeDrift(before, current, hasWriter) : undefined,
    };
  }

  forget(): void {
    this.#last = undefined;
  }
}

function describeDrift(before: FilesAtDiff, now: FilesAtDiff, hasWriter: boolean): Drift {
  const all = new Set([...before.files.keys(), ...now.files.keys()]);
  const paths = [...all].filter((path) => before.files.get(path) !== now.files.get(path));
  const isRecorded = (path: string): boolean => before.changeCounts.get(path) !== now.changeCounts.get(path);
  const isByRun = !hasWriter && paths.every(isRecorded);
  return {
    since: before.snapshot,
    paths: paths.slice(0, MAX_NAMED_DRIFT).map(decodePath),
    isByRun,
    isOutput: isByRun && paths.every((path) => !before.files.has(path) && !isCode(path)),
  };
}

/**
 * Digests the segment's changes to files that no snapshot covers, such as dependencies and build output. Returns an
 * empty text if there are none.
 */
function stampIgnoredChanges(own: ChangeSet, listed: ReadonlyMap<string, string>): string {
  const states = [...own.histories].flatMap(([path, history]) => {
    const last = history.at(-1);
    const matters = last && !isDirectoryChange(last) && !gitFileOf(path) && !isLeftByTests(path);
    const isIgnored = !own.isSource(path) || (last?.after && !listed.has(path));
    return matters && isIgnored ? `${path} ${last.after?.size} ${last.after?.mtime}` : [];
  });
  return states.length > 0 ? sha256(states.join("\0")) : "";
}
