// Starts a workflow, or takes it up again. What follows each of its nodes is in core/kinds/workflow.ts.
import { refusal } from "../../../proto/domain/problems/index.ts";
import { asKind } from "../../../proto/domain/run-kinds.ts";
import { WorkflowPosition } from "../../../proto/gen/qi/v1/events.ts";
import type { Workflow } from "../../../proto/gen/qi/v1/extensions.ts";
import { required } from "../../../proto/sys/errors.ts";
import { END, enterNode } from "../../core/kinds/workflow.ts";
import type { Session } from "../../session/session.ts";
import type { Opening, OpeningRequest } from "./opening.ts";

/** Returns undefined once the last node is behind the Run, which is then resumed like any other. */
export function findPositionToResume({ state: { run } }: Session): WorkflowPosition | undefined {
  const position = asKind(run?.settings, "workflow");
  const isOver = position?.node === END || run?.ended?.status === "completed";
  return isOver ? undefined : position;
}

export function openWorkflowRun({ session, request, checks }: OpeningRequest, workflow: Workflow): Opening {
  if (checks.length === 0 && workflow.nodes.some(({ passed }) => passed))
    throw refusal("workflowNeedsCheck", { workflow: workflow.name });
  const first = required(workflow.nodes[0], "the workflow's first node");
  const resumed = request.resume ? findPositionToResume(session) : undefined;
  const position = resumed ?? WorkflowPosition.create({ workflow, node: first.id });
  const { settings, note } = enterNode({ ...position, visited: 1 }, checks);
  return {
    prompt: request.prompt,
    resume: resumed !== undefined,
    note,
    settings: { ...settings, acceptsChanges: request.accept },
  };
}
