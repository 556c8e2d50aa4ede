// What the local sandbox shows, for `qi doctor`.
import type { Scope, ViewReport, ViewReportEntryAccess } from "../../proto/gen/qi/v1/executor.ts";

const HEADINGS: [ViewReportEntryAccess, string][] = [
  ["readable", "read-only"],
  ["stripped", "read-only, without their credentials"],
  ["layered", "yours, under this project's private layer"],
  ["empty", "this project's own, with none of your files"],
  ["open", "yours, as you granted"],
];
const WIDTH = 100;

export function describeSandboxView(
  { entries, layerProblem }: ViewReport,
  { withheld, environment }: Scope,
  home = "/",
): string {
  const shorten = (path: string): string => (path.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path);
  const sections = HEADINGS.flatMap(([access, heading]) => {
    const own = entries.filter((entry) => entry.access === access);
    const reasons = [...new Set(own.map(({ reason }) => reason))];
    const rows = reasons.flatMap((reason) => {
      const paths = own.filter((entry) => entry.reason === reason).map(({ path }) => shorten(path));
      return wrap(`${reason}:`, paths.toSorted());
    });
    return rows.length > 0 ? [heading, ...rows] : [];
  });
  const names = (withheld?.variables ?? []).map(({ name }) => name).filter((name) => !Object.hasOwn(environment, name));
  return [
    "beside the workspace, its repository and a /tmp of its own, a command sees only these",
    ...sections,
    ...(names.length > 0 ? ["withheld, unless given with --pass-env", ...wrap("variables:", names.toSorted())] : []),
    ...(layerProblem
      ? [
          `no private layer here: ${layerProblem}`,
          "  Downloaded packages are read-only and build caches start empty, so Cargo, Go, Maven, Gradle and pnpm",
          "  cannot add a dependency. To let one write in your own cache, add --writable-dir DIR.",
        ]
      : []),
  ].join("\n");
}

function wrap(label: string, words: string[]): string[] {
  const lines = [`  ${label}`];
  for (const word of words) {
    const last = lines.pop() ?? "";
    if (last.length + word.length < WIDTH) lines.push(`${last} ${word}`);
    else lines.push(last, `    ${word}`);
  }
  return lines;
}
