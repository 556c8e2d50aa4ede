// Gives tasks to child Sessions, and tells the model what each of them did.
import * as z from "zod";
import { failureResult } from "../../proto/domain/results.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import { Delegation, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { toolListsOf } from "../core/kinds/workflow.ts";
import { clip } from "../core/tokens.ts";
import { CHILDREN, type ChildReport, findInterruption } from "./child-tasks.ts";
import { type Declared, defineTool, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";

const MAX_CHILDREN = 4;
const MAX_TASK_CHARS = 32_000;
/** A child needs one Step to work in, and a last one with no tools, in which it says what is done and what is left. */
const MIN_STEPS = 2;
// The result has this much of each child. The child's artifact has the rest.
const ANSWER_TOKENS = 1000;
const DIFF_TOKENS = 600;
const MESSAGE_TOKENS = 100;

const NOTE =
  "Another agent gave you this task, and gets only your last reply and the diff of any files that you change. Put all that it needs in that reply.";

const Parameters = z.strictObject({
  tasks: z.array(z.string().trim().min(1).max(MAX_TASK_CHARS)).min(1).max(MAX_CHILDREN),
  read_only: z.boolean().optional().describe("For research; starts sooner"),
  agent: z.string().toLowerCase().optional(),
});
const WithoutAgent = Parameters.omit({ agent: true });

export const delegate: Tool = defineTool({
  name: "delegate",
  description:
    "Give 1 to 4 independent tasks to child agents that work at once. Each sees only its task, so make that complete. What one writes comes back as a diff to apply.",
  capability: "delegate",
  parameters: Parameters,
  offeredParameters: ({ extensions }) => (extensions?.agents.length ? Parameters : WithoutAgent),
  declare: (args): Declared => ({
    summary: args.tasks.join(" | "),
    resources: [CHILDREN],
    run: (context) => delegateTasks(args, context),
  }),
});

async function delegateTasks(
  { tasks, read_only: readOnly = false, agent }: z.infer<typeof Parameters>,
  context: ToolContext,
): Promise<ToolOutcome> {
  // The parent's checks are about the whole task, of which a child has only a part.
  const checks = context.settings.checks.map((check) => ({ ...check, onRequest: true }));
  const options = { ...childLimits(context), ...childRole(context.settings, agent) };
  const reports = await context.runChildren({ prompts: tasks, readOnly, checks, note: NOTE, options });
  const output = reports.map(describeChild).join("\n\n");
  const interruption = findInterruption(reports, context.stopping, output);
  if (interruption) return { failure: interruption };
  const haveAllFailed = reports.every((report) => "problem" in report || report.ended.status === "failed");
  return haveAllFailed ? { failure: failureResult("failed", "CHILD_FAILED", output) } : { output };
}

/** A named agent adds to the system text and takes tools away. `end` hooks stay with the parent, as its checks do. */
function childRole(settings: RunStarted, name: string | undefined): Partial<RunOptions> {
  const { extensions = Extensions.create() } = settings.options ?? {};
  const { agents, hooks, appendedPrompt } = extensions;
  const agent = agents.find((each) => each.name === name);
  if (name && !agent) {
    const names = agents.map((each) => each.name).join(", ");
    throw new Refusal(`There is no agent ${name}. Leave it out, or use one of: ${names}`);
  }
  return {
    tools: toolListsOf(settings).concat(agent?.tools ?? []),
    extensions: {
      ...extensions,
      hooks: hooks.filter(({ when }) => when !== "end"),
      appendedPrompt: [appendedPrompt, agent?.prompt].filter(Boolean).join("\n\n"),
    },
  };
}

function childLimits({ options, session }: ToolContext): Partial<RunOptions> {
  const { wallTimeMs, maxStepsPercent, contextTokensPercent, model } = options.delegation ?? Delegation.create();
  // The gateway holds this model's API key as HANDLE/SLOT. Its slot follows those of the backup models and summarizer.
  const keySlot = String(options.backups.length + (options.summarizer ? 2 : 1));
  const window = Math.floor((session.gauge.window * contextTokensPercent) / 100);
  return {
    ...(model && { ...model, baseUrl: "", keySlot }),
    maxTimeMs: wallTimeMs,
    maxSteps: Math.max(Math.floor((options.maxSteps * maxStepsPercent) / 100), MIN_STEPS),
    windowTokens: Math.min(window, model?.windowTokens || window),
  };
}

function describeChild(report: ChildReport, index: number): string {
  const heading = `Task ${index + 1}, child ${report.child}`;
  if ("problem" in report) return `[${heading}: ${report.problem}]`;
  const { status, message, missing, text } = report.ended;
  const { changed, diff, omitted, problem, keptWorktree, artifact } = report.work;
  const lines = [
    `[${heading}: ${status}.${message && ` ${clip(message, MESSAGE_TOKENS)}`}]`,
    clip(text, ANSWER_TOKENS),
    missing.length > 0 && `[It was not granted: ${missing.join(", ")}.]`,
    changed > 0 &&
      `[It changed ${changed} file(s) in its own copy. They reach the workspace only if you apply ${report.child}.]`,
    clip(diff, DIFF_TOKENS),
    omitted.length > 0 && `[Left behind, as they are sensitive: ${clip(omitted.join(", "), MESSAGE_TOKENS)}]`,
    problem && `[Its changes cannot be applied: ${problem}]`,
    keptWorktree && `[Tell the user that those files are still in ${keptWorktree}]`,
    `[In full: artifact://${artifact}]`,
  ];
  return lines.filter(Boolean).join("\n");
}
