import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { pathTest } from "../../proto/domain/path-patterns.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { showChange } from "../files/diff.ts";
import { readCurrent } from "../files/files.ts";
import { locate, type Target } from "../files/paths.ts";
import { guardOf } from "../files/sensitive.ts";
import { runCommand } from "../process/command.ts";
import { type Context, completed, type Declared, defineTool, type Tool } from "./tool.ts";

interface Subject {
  when: string;
  tool?: string;
  arguments?: { path?: unknown; from?: unknown; to?: unknown };
}

/** It runs in a sandbox of its own. */
export const hook: Tool = defineTool({
  name: "hook",
  description: "",
  capability: "hook",
  internal: true,
  parameters: z.strictObject({ command: z.string(), paths: z.array(z.string()), timeoutMs: z.int() }),
  declare: ({ command, paths, timeoutMs }): Declared => ({
    resources: [Resource.create({ kind: "check", name: command })],
    summary: command,
    async run(context): Promise<Result> {
      const { scope, sandbox, sandboxes } = context;
      const subject: Subject = JSON.parse(context.subject);
      subject.arguments &&= attempt(() => JSON.parse(String(subject.arguments))) ?? {};
      const { path, to, from } = subject.arguments ?? {};
      const target = [path, to, from]
        .flatMap((each) => (typeof each === "string" && attempt(() => locate(scope, each))) || [])
        .find(({ real }) => paths.length === 0 || pathTest(paths, scope.workspace, "forbid")(real));
      if (paths.length > 0 && !target) return completed("");
      const own = target && subject.when === "after" && isWithin(scope.workspace, target.real) ? target : undefined;
      const before = own && attempt(() => readCurrent(own));
      // A guard must not run what a command has put in the layer. Other hooks need the packages that it has added.
      const store = subject.when === "before" ? undefined : "project";
      const apart = await sandboxes.openApart(scope, sandbox, {
        audience: { kind: "server", commands: [command] },
        store,
      });
      try {
        writeFileSync(join(apart.tmp.outside, ".qi-hook.json"), `${JSON.stringify(subject)}\n`);
        const line = `exec <${quote(`${apart.tmp.inside}/.qi-hook.json`)}\n${command}`;
        // A name that starts with a dash would be taken for an option.
        const variables = { QI_TOOL: subject.tool ?? "", QI_PATH: target?.shown.replace(/^-/, "./-") ?? "" };
        const result = await runCommand(line, timeoutMs, apart, context, variables);
        return own && before ? withChange(result, own, before, context) : result;
      } finally {
        await apart.close();
      }
    },
  }),
});

/** The model is shown what a formatter did to its file, and so can go on editing it. */
function withChange(result: Result, target: Target, before: Buffer, { scope, versions }: Context): Result {
  const { withheld, unreadable } = guardOf(scope);
  const after = !withheld(target.real) && !unreadable(target.real) && attempt(() => readCurrent(target));
  const diff = after && !after.equals(before) && showChange(before, after);
  if (!after || !diff) return result;
  versions.putLater(after);
  const output = `${result.output}\n[It changed ${target.shown}:]\n${diff}`.trim();
  return { ...result, output, diff, seen: [{ path: target.real, hash: sha256(after) }] };
}

/** The call that a hook is about may be malformed, and is refused for that in its own turn. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
