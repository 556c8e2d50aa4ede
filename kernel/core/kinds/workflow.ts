// Follows a workflow's graph. Each node is a resumption of the same Run, so the log says where the workflow is, a
// crash loses nothing, and one undo reverses all of it.
import { asKind } from "../../../proto/domain/run-kinds.ts";
import type { RunEnded, RunStarted, RunStopping, WorkflowPosition } from "../../../proto/gen/qi/v1/events.ts";
import type { ToolList, WorkflowNode } from "../../../proto/gen/qi/v1/extensions.ts";
import type { Check } from "../../../proto/gen/qi/v1/types.ts";
import type { FollowUp } from "../continuation.ts";
import { fromRuntime, RESUME_PROMPT } from "../notes-to-model.ts";
import type { RunState } from "../state.ts";
import { isModelsToFix, parked } from "../stops.ts";
import { clip } from "../tokens.ts";

/** An edge leads to a node's id, or to one of these two. */
export const END = "end";
const STOP = "stop";

const CHOICE = /\bchoice\b[^\p{L}\p{N}\n]*([\p{L}\p{N}][\p{L}\p{N}_-]*)/giu;
const LAST_LINE_WITH_CHOICE = /\n.*\bchoice\b.*\s*$/i;
const NO_CHOICE = "Your reply named none of the choices.\n";
const REASON_TOKENS = 150;

export interface NodeEntry {
  settings: Pick<RunStarted, "kind" | "checks">;
  /** What the model is told to do. It is empty if the model has no part in this node, and the runtime only runs the checks. */
  note: string;
}

/** The model can call only the tools that are in each of these lists, whatever it is granted. */
export function toolListsOf(settings: RunStarted): ToolList[] {
  const position = asKind(settings, "workflow");
  const nodeTools = position && nodeAt(position)?.tools;
  return (settings.options?.tools ?? []).concat(nodeTools ?? []);
}

/** Returns undefined if the Run ends as its last node did. */
export function followWorkflowNode(run: RunState, position: WorkflowPosition, ended: RunEnded): FollowUp | undefined {
  const node = nodeAt(position);
  if (!node || run.stopping) return undefined;
  const hasFailedCheck = position.checking && isModelsToFix(ended);
  if (ended.status !== "completed" && !hasFailedCheck) return undefined;

  const { checks } = run.settings;
  const moveTo = (change: Partial<WorkflowPosition>, preface = ""): FollowUp => {
    const { settings, note } = enterNode({ ...position, ...change }, checks);
    return {
      resume: true,
      next: { ...settings, prompt: RESUME_PROMPT, briefing: note && fromRuntime(preface + note) },
    };
  };
  const branchesOnChecks = node.passed !== "";
  if (branchesOnChecks && !position.checking) return moveTo({ checking: true });
  const target = chooseEdge(node, ended);
  if (target === STOP) return { stop: stopAt(node, ended) };
  // Whichever way the workflow came to its end, the checks have to pass on the final files.
  if (target === END) return ended.verified || checks.length === 0 ? undefined : moveTo({ node: END, checking: true });
  const maxNodes = position.workflow?.maxNodes ?? 0;
  if (position.visited >= maxNodes) return { stop: parked("budget", "nodesSpent", { most: maxNodes }) };
  return moveTo({ node: target ?? node.id, checking: false, visited: position.visited + 1 }, target ? "" : NO_CHOICE);
}

/** Returns undefined if the model had to name a choice and named none. */
function chooseEdge(node: WorkflowNode, { verified, text }: RunEnded): string | undefined {
  const { next, passed: ifPassed, failed: ifFailed, choices } = node;
  if (ifPassed) return verified ? ifPassed : ifFailed;
  if (next) return next;
  const named = [...text.matchAll(CHOICE)].at(-1)?.[1]?.toLowerCase();
  return choices.find(({ name }) => name === named)?.next;
}

function stopAt({ id }: WorkflowNode, { text }: RunEnded): RunStopping {
  const cause = clip(text.replace(LAST_LINE_WITH_CHOICE, ""), REASON_TOKENS);
  return parked("question", "workflowStopped", { node: id, cause });
}

/** While the model does a node's part, the checks run only if it asks for them. */
export function enterNode(position: WorkflowPosition, checks: readonly Check[]): NodeEntry {
  const node = nodeAt(position);
  const checking = position.checking || !node?.prompt;
  return {
    settings: {
      kind: { $case: "workflow", value: { ...position, checking } },
      checks: checks.map((check) => ({ ...check, always: true, onRequest: !checking })),
    },
    note: node && !checking ? noteOnNode(position, node) : "",
  };
}

function noteOnNode({ workflow }: WorkflowPosition, { id, prompt, tools, choices }: WorkflowNode): string {
  const lines = [
    `The task follows the workflow ${workflow?.name}, one part at a time. Do only this part, ${id}, and then stop:`,
    prompt,
  ];
  if (tools) lines.push(`In this part only these tools run: ${tools.names.join(", ") || "none"}.`);
  const lastLines = choices.map(({ name }) => `"Choice: ${name}"`);
  if (lastLines.length > 0) lines.push(`End your reply with one line: ${lastLines.join(" or ")}.`);
  return lines.join("\n");
}

function nodeAt({ workflow, node }: WorkflowPosition): WorkflowNode | undefined {
  return workflow?.nodes.find(({ id }) => id === node);
}
