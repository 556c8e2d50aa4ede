import * as z from "zod";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import { Delegation, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { clip } from "../context/tokens.ts";
import { interruption, type Report, runChildren } from "../control/children.ts";
import { toolLists } from "../control/workflow.ts";
import type { Workplace } from "../workplace.ts";
import { type Declared, defineTool, type Outcome, type Tool } from "./tool.ts";

const MAX_CHILDREN = 4;
const MAX_TASK_CHARS = 32_000;
/** One to work in, and the hand-off. */
const MIN_STEPS = 2;
/** Of each child, in the result. Its artifact has the rest. */
const ANSWER_TOKENS = 1000;
const DIFF_TOKENS = 600;

const NOTE =
  "Another agent gave you this task, and gets only your last reply and the diff of any files that you change. Put all that it needs in that reply.";

export const delegate: Tool = defineTool({
  name: "delegate",
  description:
    "Give 1 to 4 independent tasks to child agents that work at once. Each sees only its task, so make that complete. What one writes comes back as a diff to apply.",
  capability: "delegate",
  parameters: z.strictObject({
    tasks: z.array(z.string().trim().min(1).max(MAX_TASK_CHARS)).min(1).max(MAX_CHILDREN),
    read_only: z.boolean().optional().describe("For research; starts sooner"),
    agent: z.string().toLowerCase().optional(),
  }),
  unoffered: ({ extensions }) => (extensions?.agents.length ? [] : ["agent"]),
  declare: ({ tasks, read_only: readOnly = false, agent }): Declared => ({
    summary: tasks.join(" | "),
    async run(_, options, { at, action, signal }): Promise<Outcome> {
      // The parent's checks are about the whole task, of which a child has a part.
      const checks = at.settings.checks.map((check) => ({ ...check, onRequest: true }));
      const briefs = {
        tasks,
        readOnly,
        checks,
        note: NOTE,
        options: { ...limitsOf(options, at), ...roleOf(at.settings, agent) },
      };
      const reports = await runChildren(at, action, briefs, signal);
      const output = reports.map(tell).join("\n\n");
      const any = reports.some((each) => "ended" in each && each.ended.status !== "failed");
      return {
        output,
        unmet: interruption(at, reports, output) ?? (any ? undefined : unmet("failed", "CHILD_FAILED", output)),
      };
    },
  }),
});

/** An agent adds words and takes tools away. Hooks at the end are about the parent's work, as its checks are. */
function roleOf(settings: RunStarted, name: string | undefined): Partial<RunOptions> {
  const { extensions = Extensions.create() } = settings.options ?? {};
  const { agents, hooks, appendedPrompt } = extensions;
  const agent = agents.find((each) => each.name === name);
  if (name && !agent)
    throw new Refusal(
      `There is no agent ${name}. Leave it out, or use one of: ${agents.map((each) => each.name).join(", ")}`,
    );
  return {
    tools: [...toolLists(settings), ...(agent?.tools ? [agent.tools] : [])],
    extensions: {
      ...extensions,
      hooks: hooks.filter(({ when }) => when !== "end"),
      appendedPrompt: [appendedPrompt, agent?.prompt].filter(Boolean).join("\n\n"),
    },
  };
}

function limitsOf(options: RunOptions, { session }: Workplace): Partial<RunOptions> {
  const { wallTimeMs, maxStepsPercent, contextTokensPercent, model } = options.delegation ?? Delegation.create();
  const slot = options.backups.length + (options.summarizer ? 2 : 1);
  const window = Math.floor((session.gauge.window * contextTokensPercent) / 100);
  return {
    ...(model && { ...model, baseUrl: "", keySlot: String(slot) }),
    maxTimeMs: wallTimeMs,
    maxSteps: Math.max(Math.floor((options.maxSteps * maxStepsPercent) / 100), MIN_STEPS),
    windowTokens: Math.min(window, model?.windowTokens || window),
  };
}

function tell(report: Report, index: number): string {
  const head = `Task ${index + 1}, child ${report.child}`;
  if ("problem" in report) return `[${head}: ${report.problem}]`;
  const { status, message, missing, text } = report.ended;
  const { changed, diff, omitted, problem, artifact } = report.delivery;
  return [
    `[${head}: ${status}.${message && ` ${clip(message, 100)}`}]`,
    clip(text, ANSWER_TOKENS),
    missing.length > 0 && `[It was not granted: ${missing.join(", ")}.]`,
    changed > 0 &&
      `[It changed ${changed} file(s) in its own copy. They reach the workspace only if you apply ${report.child}.]`,
    clip(diff, DIFF_TOKENS),
    omitted.length > 0 && `[Left behind, as they are sensitive: ${clip(omitted.join(", "), 100)}]`,
    problem && `[Its changes are lost: ${problem}]`,
    `[In full: artifact://${artifact}]`,
  ]
    .filter(Boolean)
    .join("\n");
}
