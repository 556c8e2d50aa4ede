import { join } from "node:path";
import * as z from "zod";
import { Resource } from "../../proto/gen/qi/v1/types.ts";
import { Feedback } from "../feedback.ts";
import { readCurrent } from "../workspace/files.ts";
import { entryAt, LINK, merge, stored } from "../workspace/manifests.ts";
import { putBack, sortOut } from "../workspace/reversal.ts";
import { completed, type Declared, defineTool, type FilePlan, type Tool } from "./tool.ts";

const MAX_NAMED_FILES = 50;

/** `qi undo`, `qi redo` and `qi worktree`. */
export const restore: Tool = defineTool({
  name: "restore",
  description: "",
  capability: "write",
  errand: true,
  parameters: z.strictObject({ what: z.string(), manifests: z.array(z.hash("sha256")), force: z.boolean() }),
  declare: ({ what, manifests, force }, { workspace }): Declared => ({
    resources: [Resource.create({ kind: "file", name: workspace })],
    summary: what,
    plan({ artifacts, snapshots, scope }): FilePlan {
      const manifest = merge(manifests, artifacts);
      const { clean, conflicts } = sortOut(workspace, manifest);
      // Not even by force is a file overwritten that a redo could not bring back.
      const omitted = snapshots.omits(scope);
      const kept = conflicts.filter(({ path }) => !force || omitted(path));
      const changes = [...clean, ...conflicts.filter(({ path }) => force && !omitted(path))];
      const files = changes.map(({ path, before }) => {
        const [real, now] = [join(workspace, path), entryAt(workspace, path)];
        // Nothing is touched unless all that is needed is there, and what is overwritten is kept.
        if (before) stored(artifacts, before.hash);
        const bytes = now && now.mode !== LINK && !artifacts.get(now.hash) && readCurrent({ real, shown: path });
        return {
          path: real,
          before: bytes ? artifacts.putDurably(bytes) : (now?.hash ?? ""),
          after: before?.hash ?? "",
        };
      });
      const told = [
        `The user ${what}.`,
        ...list("Changed by that", changes),
        ...list("Kept, as they may hold work that is not the Run's", kept),
      ];
      return {
        files,
        expected: completed(told.join("\n"), { kept: kept.map(({ path }) => path) }),
        apply(): void {
          const failures = putBack(workspace, changes, artifacts, manifest.sinceMs);
          if (failures.length > 0)
            throw new Feedback("NOT_RESTORED", `${told.join("\n")}\nBut these failed:\n${failures.join("\n")}`);
        },
      };
    },
  }),
});

function list(title: string, changes: readonly { path: string }[]): string[] {
  const names = changes.slice(0, MAX_NAMED_FILES).map(({ path }) => path);
  const more = changes.length > names.length ? `, and ${changes.length - names.length} more` : "";
  return names.length > 0 ? [`${title}: ${names.join(", ")}${more}`] : [];
}
