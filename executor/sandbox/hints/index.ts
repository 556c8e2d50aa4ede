import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../../proto/gen/qi/v1/types.ts";
import type { CommandOutcome } from "../running-sandbox.ts";
import type { Hint, Symptoms } from "./hint.ts";
import { networkHints } from "./network.ts";
import { hiddenPathHints, linkedPackageHints, writingHints } from "./paths.ts";
import { loginHints, maskHints, variableHints } from "./secrets.ts";

/** A pipe or a list hides a failure, and git goes on past a file that it cannot replace. */
const HIDES_FAILURE = /[|;\n]|\bgit\b/;
const KILLED = 137;
const MAX_HINTS = 4;
const LIKELY_CAUSES = [
  networkHints,
  writingHints,
  maskHints,
  hiddenPathHints,
  linkedPackageHints,
  variableHints,
  loginHints,
];

/** Guesses from a command's output which of the sandbox's restrictions it ran into. */
export function findHints(
  outcome: CommandOutcome,
  line: string,
  output: string,
  sandbox: Sandbox,
  scope: Scope,
): Hint[] {
  const exitCode = outcome.how === "exited" ? outcome.exitCode : undefined;
  const failed = exitCode !== 0 && outcome.how !== "cancelled";
  const lines = failed || HIDES_FAILURE.test(line) ? output.split("\n") : [];
  const symptoms: Symptoms = { outcome, line, output, failed, lines, sandbox, scope };
  if (sandbox.kind === "host") return variableHints(symptoms).slice(0, MAX_HINTS);
  const hints = LIKELY_CAUSES.flatMap((findCause) => findCause(symptoms));
  if (sandbox.kind === "docker" && exitCode === KILLED) {
    hints.push({ text: `it may have passed sandbox.memory_mib, which is ${scope.policy?.container?.memoryMib}` });
  }
  const distinct = new Map(hints.map((hint) => [hint.flag ?? hint.text, hint]));
  return [...distinct.values()].slice(0, MAX_HINTS);
}
