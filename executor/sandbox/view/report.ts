// Reports which host paths the local sandbox shows, with what access and why, for display to the user.
import type { ViewReport, ViewReportEntryAccess } from "../../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import type { ViewMounts } from "../layer/layers.ts";
import type { Layout, Mount } from "../layout.ts";

export function reportView(
  { view, masks }: Layout,
  { mounts, problem = "" }: ViewMounts,
  policy: Policy = Policy.create(),
): ViewReport {
  const accessOf = ({ target, writable, private: isPrivate }: Mount): ViewReportEntryAccess => {
    if (isPrivate) return "empty";
    if (masks.some((mask) => mask.stripped && mask.target === target)) return "stripped";
    return writable ? "layered" : "readable";
  };
  const entries = (view?.entries ?? []).flatMap(({ path, kind, reason }) => {
    const mount = mounts.find(({ target }) => target === path);
    return mount && kind !== "blank" ? { path, reason, access: accessOf(mount) } : [];
  });
  // An empty directory inside another empty one is redundant, and is left out.
  const empty = entries.filter(({ access }) => access === "empty");
  const isNested = (entry: (typeof entries)[number]): boolean =>
    empty.includes(entry) && empty.some((outer) => outer !== entry && isWithin(outer.path, entry.path));
  const granted: ViewReport["entries"] = [
    ...policy.mounts.map(({ path }) => ({ path, reason: "mounts", access: "readable" }) as const),
    ...policy.writable.map((path) => ({ path, reason: "writable, with the write grant", access: "open" }) as const),
    ...policy.sockets.map((path) => ({ path, reason: "sockets", access: "open" }) as const),
  ];
  return { entries: [...entries.filter((entry) => !isNested(entry)), ...granted], layerProblem: problem };
}
