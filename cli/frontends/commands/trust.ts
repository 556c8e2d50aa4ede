// Trusting a repository's own declarations, as they are now.

import { existsSync } from "node:fs";
import { Option } from "commander";
import { REPOSITORY_POLICY } from "../../settings/config-paths.ts";
import { reportingMistakes } from "../../settings/extensions/mistakes.ts";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { prepareHome } from "../../supervisor/home.ts";
import { json, revealHidden } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { confirm, EXIT, type Invocation, print, warn } from "./invocation.ts";

interface TrustFlags {
  dryRun?: boolean;
  revoke?: boolean;
  yes?: boolean;
}

export function declareTrustCommand(qi: CommandGroup): void {
  qi.add("trust", "use this repository's policy, hooks, MCP servers and packages, as they are now", trustCommand)
    .option("--dry-run", "only show what it sets")
    .addOption(new Option("--revoke", "take the trust back").conflicts("dryRun"))
    .option("-y, --yes", "do not ask");
}

async function trustCommand(invocation: Invocation<TrustFlags>): Promise<number> {
  // These two load the parsers of files, which no other command should pay for.
  const { readRepositoryFiles: readDeclared } = await import("../../settings/extensions/repository-files.ts");
  const {
    revokeTrust: distrust,
    readRepositoryPolicy: readDeclaration,
    recordTrust: trust,
  } = await import("../../settings/trust.ts");
  const { flags, home } = invocation;
  const paths = pathsOf(invocation, workspaceOf(invocation));
  prepareHome(home);
  if (flags.revoke) distrust(paths);
  const all = flags.revoke
    ? []
    : [
        ...(existsSync(paths.repository) ? [readDeclaration(paths)] : []),
        ...readDeclared(paths, reportingMistakes(warn)),
      ];
  const report = (trusted: boolean, text: string): number => {
    const files = all.map((each) => ({ name: each.name, trusted: trusted || each.trusted }));
    const widening = Object.fromEntries(all.toReversed().flatMap((each) => each.widening));
    print(flags.json ? json({ file: paths.repository, files, trusted, widening }) : text);
    return EXIT.completed;
  };
  if (flags.revoke)
    return report(false, `This repository is not trusted: only the bans of ${REPOSITORY_POLICY} apply.`);
  if (all.length === 0)
    return report(false, `There is no ${REPOSITORY_POLICY}, MCP server or package here, so nothing to trust.`);
  for (const { name, widening } of flags.json ? [] : all) {
    // Whole, since a value that was cut short could hide anything.
    const lines = widening.map(([key, value]) => `  ${key.replaceAll("\n", " ")} = ${json(value)}`);
    print(
      revealHidden(
        [
          `With trust, ${name.replaceAll("\n", " ")} sets:`,
          ...(lines.length > 0 ? lines : ["  nothing beyond its bans"]),
        ].join("\n"),
      ),
    );
  }
  const trusted = all.every((each) => each.trusted);
  if (flags.dryRun || trusted) return report(trusted, trusted ? "It is trusted." : "It is not trusted.");
  if (!(await confirm(invocation, "Trust it?"))) return EXIT.cancelled;
  trust(paths, ...all);
  const binding = all.some((each) => "servers" in each && each.servers.length > 0)
    ? " To look at a server's tools and allow them: qi mcp bind SERVER"
    : "";
  return report(true, `Trusted, until its content changes.${binding}`);
}
