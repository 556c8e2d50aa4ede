import * as z from "zod";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { recallId } from "../context/transcript.ts";
import { titleOf } from "../session/listing.ts";
import { type Declared, defineTool, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

type Session = ToolContext["session"];

const MAX_RUNS = 30;
const TOPICS = ["runs", "errors", "grants", "budgets"] as const;
const VIEWS: Record<(typeof TOPICS)[number], (session: Session, options: RunOptions) => string[]> = {
  runs: describeRuns,
  errors: ({ ledger }) => ledger.errors,
  grants: describeGrants,
  budgets: describeBudgets,
};

export const inspect: Tool = defineTool({
  name: "inspect",
  description: "Only when stuck: show this Session's earlier Runs, tool errors, grants or budgets.",
  capability: "read",
  parameters: z.strictObject({ what: z.enum(TOPICS).optional() }),
  declare: ({ what }): Declared => ({
    summary: what ?? "all",
    run: ({ session, options }): ToolOutcome => ({
      output: (what ? [what] : TOPICS)
        .map((topic) => `${topic}:\n${VIEWS[topic](session, options).join("\n") || "none"}`)
        .join("\n\n"),
    }),
  }),
});

function describeRuns({ history, ledger }: Session): string[] {
  return history.segments.slice(-MAX_RUNS).map(({ settings: { run, prompt }, isResumption, ended }) => {
    const instruction = ledger.instructions.find((each) => each.run === run);
    const id = instruction ? ` [${recallId(instruction.seq)}]` : "";
    return `${run} (${ended ? describeEnding(ended) : "running"}): ${isResumption ? "resumed" : titleOf(prompt)}${id}`;
  });
}

function describeEnding({ status, reason, verified, steps }: RunEnded): string {
  return [status, reason !== "no_reason" && reason, verified && "verified", `${steps} steps`]
    .filter(Boolean)
    .join(", ");
}

function describeGrants({ state }: Session): string[] {
  const { mode, sandbox, safe, leases, policy } = required(state.run?.settings.authority, "the Run's authority");
  const { denyRead = [], denyWrite = [], denyCommands = [] } = policy ?? {};
  const bans = { "never read": denyRead, "never write": denyWrite, "never run": denyCommands };
  return [
    `mode ${mode}${safe ? " (--safe)" : ""}, sandbox ${sandbox}`,
    ...leases.map(
      ({ capability, unrestricted, resources }) =>
        `${capability}: ${unrestricted ? "anything" : resources.flatMap(({ kind, name }) => (kind === "artifacts" ? [] : name)).join(", ")}`,
    ),
    ...Object.entries(bans).flatMap(([ban, rules]) => (rules.length > 0 ? `${ban}: ${rules.join(", ")}` : [])),
  ];
}

function describeBudgets({ state, gauge, transcript }: Session, { maxCostUsd }: RunOptions): string[] {
  const { steps, lastStep, spentUsd, settings } = required(state.run, "the Run");
  return [
    `step ${steps} of ${lastStep}`,
    `context: about ${gauge.correct(transcript.tokens)} of ${gauge.window} tokens, compacted ${gauge.compactions} times`,
    `cost: ${spentUsd === undefined ? "unknown" : `$${spentUsd.toFixed(4)}`}${maxCostUsd ? ` of $${maxCostUsd}` : ""}`,
    ...(settings.deadlineMs ? [`time: ${Math.ceil((settings.deadlineMs - Date.now()) / 1000)} seconds left`] : []),
  ];
}
