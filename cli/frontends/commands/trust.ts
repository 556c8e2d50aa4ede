// Trusting a repository's own declarations, as they are now.
import { existsSync } from "node:fs";
import { attempting } from "../../settings/extensions/attempt.ts";
import { readDeclared } from "../../settings/extensions/declared.ts";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { DECLARATION } from "../../settings/settings.ts";
import { distrust, readDeclaration, trust } from "../../settings/trust.ts";
import { prepareHome } from "../../supervisor/home.ts";
import { exact, json } from "../../view/text.ts";
import { confirm, EXIT, type Invocation, print, warn } from "./invocation.ts";

export async function trustCommand(invocation: Invocation): Promise<number> {
  const { flags, home } = invocation;
  const paths = pathsOf(invocation, workspaceOf(invocation));
  prepareHome(home);
  if (flags.revoke) distrust(paths);
  const all = flags.revoke
    ? []
    : [...(existsSync(paths.repository) ? [readDeclaration(paths)] : []), ...readDeclared(paths, attempting(warn))];
  const report = (trusted: boolean, text: string): number => {
    const files = all.map((each) => ({ name: each.name, trusted: trusted || each.trusted }));
    const widening = Object.fromEntries(all.toReversed().flatMap((each) => each.widening));
    print(flags.json ? json({ file: paths.repository, files, trusted, widening }) : text);
    return EXIT.completed;
  };
  if (flags.revoke) return report(false, `This repository is not trusted: only the bans of ${DECLARATION} apply.`);
  if (all.length === 0)
    return report(false, `There is no ${DECLARATION}, MCP server or package here, so nothing to trust.`);
  for (const { name, widening } of flags.json ? [] : all) {
    // Whole, since a value that was cut short could hide anything.
    const lines = widening.map(([key, value]) => `  ${key.replaceAll("\n", " ")} = ${json(value)}`);
    print(
      exact(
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
