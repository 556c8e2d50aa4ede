import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import type { Outcome } from "../instance.ts";
import type { Hint, Symptoms } from "./hint.ts";
import { networkHints } from "./network.ts";
import { hiddenPathHints, linkedPackageHints, writingHints } from "./paths.ts";
import { coverHints, loginHints, variableHints } from "./secrets.ts";

/** A pipe or a list hides a failure, and git goes on past a file that it cannot replace. */
const HIDES_FAILURE = /[|;\n]|\bgit\b/;
const KILLED = 137;
const MAX_HINTS = 4;

export function hintsFor(outcome: Outcome, line: string, output: string, sandbox: Sandbox, scope: Scope): Hint[] {
  const exitCode = outcome.how === "exited" ? outcome.exitCode : undefined;
  const failed = exitCode !== 0 && outcome.how !== "cancelled";
  const lines = failed || HIDES_FAILURE.test(line) ? output.split("\n") : [];
  const symptoms: Symptoms = { outcome, line, output, failed, lines, sandbox, scope };
  if (sandbox.kind === "host") return variableHints(symptoms).slice(0, MAX_HINTS);
  const causes = [
    networkHints,
    writingHints,
    coverHints,
    hiddenPathHints,
    linkedPackageHints,
    variableHints,
    loginHints,
  ];
  const hints = causes.flatMap((cause) => cause(symptoms));
  if (sandbox.kind === "docker" && exitCode === KILLED)
    hints.push({ text: `it may have passed sandbox.memory_mib, which is ${scope.policy?.container?.memoryMib}` });
  return [...new Map(hints.map((hint) => [hint.flag ?? hint.text, hint])).values()].slice(0, MAX_HINTS);
}
