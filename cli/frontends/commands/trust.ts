// `qi trust`: approves the current content of a repository's policy, hooks, MCP servers and packages. Until then Qi
// applies only the repository's restrictions, and ignores anything that would widen access.

import { existsSync } from "node:fs";
import { Option } from "commander";
import { REPOSITORY_POLICY } from "../../settings/config-paths.ts";
import { pathsOf, resolveWorkspace } from "../../settings/flags.ts";
import type { TrustableFile } from "../../settings/trust.ts";
import { prepareHome } from "../../supervisor/home.ts";
import { escapeInvisibleCharacters, json } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { confirm, EXIT, type Invocation, print, warn } from "./invocation.ts";

interface TrustFlags {
  dryRun?: boolean;
  revoke?: boolean;
  yes?: boolean;
}

export function declareTrustCommand(qi: CommandGroup): void {
  qi.add("trust", "trust this repository's policy, hooks, MCP servers and packages, as they are now", trustCommand)
    .option("--dry-run", "only show what the repository sets")
    .addOption(new Option("--revoke", "stop trusting this repository").conflicts("dryRun"))
    .option("-y, --yes", "do not ask for confirmation");
}

async function trustCommand(invocation: Invocation<TrustFlags>): Promise<number> {
  // These modules are imported lazily, because their file parsers would slow every other command's start-up.
  const { readRepositoryFiles } = await import("../../settings/extensions/repository-files.ts");
  const { readRepositoryPolicy, recordTrust, revokeTrust } = await import("../../settings/trust.ts");
  const { flags, home } = invocation;
  const paths = pathsOf(invocation, resolveWorkspace(invocation));
  const report = (declared: TrustableFile[], trusted: boolean, text: string): number => {
    print(flags.json ? json(trustJson(paths.repository, declared, trusted)) : text);
    return EXIT.completed;
  };
  prepareHome(home);
  if (flags.revoke) {
    revokeTrust(paths);
    return report([], false, `This repository is not trusted: only the bans of ${REPOSITORY_POLICY} apply.`);
  }

  const policyFiles = existsSync(paths.repository) ? [readRepositoryPolicy(paths)] : [];
  const otherFiles = readRepositoryFiles(paths, warn);
  const declared = [...policyFiles, ...otherFiles];
  if (declared.length === 0)
    return report([], false, `There is no ${REPOSITORY_POLICY}, MCP server or package here, so nothing to trust.`);
  if (!flags.json) {
    for (const file of declared) print(describeSettingsNeedingTrust(file));
  }
  if (declared.every(({ trusted }) => trusted)) return report(declared, true, "It is trusted.");
  if (flags.dryRun) return report(declared, false, "It is not trusted.");
  if (!(await confirm(invocation, "Trust it?"))) return EXIT.cancelled;

  recordTrust(paths, ...declared);
  const hasServers = otherFiles.some(({ servers }) => servers.length > 0);
  const advice = hasServers ? " To look at a server's tools and allow them: qi mcp bind SERVER" : "";
  return report(declared, true, `Trusted, until its content changes.${advice}`);
}

/**
 * Lists the settings that take effect only once the file is trusted. Values are never truncated, because that could
 * hide something malicious.
 */
function describeSettingsNeedingTrust({ name, widening }: TrustableFile): string {
  const lines = widening.map(([key, value]) => `  ${key.replaceAll("\n", " ")} = ${json(value)}`);
  if (lines.length === 0) lines.push("  nothing beyond its bans");
  return escapeInvisibleCharacters([`With trust, ${name.replaceAll("\n", " ")} sets:`, ...lines].join("\n"));
}

function trustJson(policyFile: string, declared: TrustableFile[], trusted: boolean): object {
  const files = declared.map((each) => ({ name: each.name, trusted: trusted || each.trusted }));
  const widening = Object.fromEntries(declared.toReversed().flatMap((each) => each.widening));
  return { file: policyFile, files, trusted, widening };
}
