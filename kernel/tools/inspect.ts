import * as z from "zod";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/runtime/errors.ts";
import { recallId } from "../context/transcript.ts";
import { type Session, titleOf } from "../session.ts";
import { type Declared, defineTool, type Outcome, type Tool } from "./tool.ts";

const MAX_RUNS = 30;
const TOPICS = ["runs", "errors", "grants", "budgets"] as const;
const VIEWS: Record<(typeof TOPICS)[number], (session: Session, options: RunOptions) => string[]> = {
  runs,
  errors: ({ ledger }) => ledger.errors,
  grants,
  budgets,
};

export const inspect: Tool = defineTool({
  name: "inspect",
  description: "Only when stuck: show this Session's earlier Runs, tool errors, grants or budgets.",
  parameters: z.strictObject({ what: z.enum(TOPICS).optional() }),
  declare: ({ what }): Declared => ({
    summary: what ?? "all",
    run: (session, options): Outcome => ({
      output: (what ? [what] : TOPICS)
        .map((topic) => `${topic}:\n${VIEWS[topic](session, options).join("\n") || "none"}`)
        .join("\n\n"),
    }),
  }),
});

function runs({ history, ledger }: Session): string[] {
  return history.stretches.slice(-MAX_RUNS).map(({ settings: { run, prompt }, resumed, ended }) => {
    const said = ledger.instructions.find((each) => each.run === run);
    const how = ended
      ? [
          ended.status,
          ended.reason !== "no_reason" && ended.reason,
          ended.verified && "verified",
          `${ended.steps} steps`,
        ]
      : ["running"];
    return `${run} (${how.filter(Boolean).join(", ")}): ${resumed ? "resumed" : titleOf(prompt)}${said ? ` [${recallId(said.seq)}]` : ""}`;
  });
}

function grants({ state }: Session): string[] {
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

function budgets({ state, gauge, transcript }: Session, { maxCostUsd }: RunOptions): string[] {
  const { steps, lastStep, spentUsd, settings } = required(state.run, "the Run");
  return [
    `step ${steps} of ${lastStep}`,
    `context: about ${gauge.counted(transcript.tokens)} of ${gauge.window} tokens, compacted ${gauge.compactions} times`,
    `cost: ${spentUsd === undefined ? "unknown" : `$${spentUsd.toFixed(4)}`}${maxCostUsd ? ` of $${maxCostUsd}` : ""}`,
    ...(settings.deadlineMs ? [`time: ${Math.ceil((settings.deadlineMs - Date.now()) / 1000)} seconds left`] : []),
  ];
}
