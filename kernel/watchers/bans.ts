// A watcher keeps the grants that it was added with, but a ban that the user adds later must hold for it too. No client
// is there to pass that on, so this is the one place where the kernel reads the files of settings.
import { existsSync } from "node:fs";
import * as z from "zod";
import { findPatternProblem } from "../../proto/domain/path-patterns.ts";
import { Policy, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Watcher } from "../../proto/gen/qi/v1/watchers.ts";
import { Refusal, required } from "../../proto/sys/errors.ts";
import { toPatternsWithLinkTarget } from "../../proto/sys/rule-paths.ts";
import { parseToml, readText } from "../../proto/sys/settings-file.ts";

const Patterns = z.array(z.string().refine((pattern) => !findPatternProblem(pattern))).default([]);
const Bans = z.object({
  paths: z.object({ deny_read: Patterns, deny_write: Patterns, sensitive: Patterns }).prefault({}),
  commands: z.object({ deny: z.array(z.string()).default([]) }).prefault({}),
});

/** Returns the watcher's options with the bans that its files have now. Throws if one of those cannot be read. */
export function withCurrentBans(watcher: Watcher, environment: Record<string, string>): RunOptions {
  const options = required(watcher.options, "options");
  const policy = Policy.create(options.policy);
  const toPatterns = (path: string): string[] =>
    toPatternsWithLinkTarget(path, { workspace: watcher.workspace, environment });
  const unite = (had: string[], added: string[]): string[] => [...new Set([...had, ...added])];
  for (const file of watcher.configFiles.filter((path) => existsSync(path))) {
    const { data } = Bans.safeParse(parseToml(readText(file), file));
    if (!data) throw new Refusal(`${file} has a ban that is not valid. To find it, type: qi config`);
    policy.denyRead = unite(policy.denyRead, data.paths.deny_read.flatMap(toPatterns));
    policy.denyWrite = unite(policy.denyWrite, data.paths.deny_write.flatMap(toPatterns));
    policy.sensitive = unite(policy.sensitive, data.paths.sensitive.flatMap(toPatterns));
    policy.denyCommands = unite(policy.denyCommands, data.commands.deny);
  }
  return { ...options, policy };
}
