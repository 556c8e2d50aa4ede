// Reads and validates a workflow file: a graph of nodes, each with a prompt and the edges to the next node.
import * as z from "zod";
import { Workflow } from "../../../proto/gen/qi/v1/extensions.ts";
import { TOOLS } from "../../../proto/gen/tools.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { readText } from "../../../proto/sys/settings-file.ts";
import { parseAs } from "../file.ts";
import { Version } from "../schema.ts";
import { choice } from "../value-schemas.ts";
import { BUGFIX } from "./bugfix-workflow.ts";
import type { Resource } from "./places.ts";

/** An edge can point to these instead of a node: "end" completes the workflow, and "stop" parks its Run. */
const EXITS = ["end", "stop"];
const MAX_NODES = 100;
/** These bound `max_nodes`, which counts the nodes that a Run visits, including repeats. */
const MAX_VISITS = 1000;
const DEFAULT_VISITS = 20;

const Id = z
  .string()
  .toLowerCase()
  .regex(/^[\p{L}\p{N}][\p{L}\p{N}_-]{0,63}$/u, "must be one word of up to 64 letters, digits, _ and -");
/** A node leads on by `next`, by whether the checks `passed` or `failed`, or by the model's pick from `choices`. */
const Node = z.strictObject({
  id: Id,
  prompt: z.string().trim().max(16_000).optional(),
  tools: z.array(choice(TOOLS)).optional(),
  next: Id.optional(),
  passed: Id.optional(),
  failed: Id.optional(),
  choices: z.record(Id, Id).optional(),
});
const WorkflowFile = z.strictObject({
  version: Version.optional(),
  description: z.string().max(1024).optional(),
  max_nodes: z.int().min(1).max(MAX_VISITS).optional(),
  nodes: z.array(Node, "must be given, as [[nodes]] tables").min(1).max(MAX_NODES),
});

export function findWorkflow(all: readonly Resource[], name: string): Workflow {
  const resource = all.find((each) => each.name === name.toLowerCase());
  if (!resource)
    throw new Refusal(`There is no workflow ${name}. Use one of: ${all.map((each) => each.name).join(", ")}`);
  return readWorkflow(resource);
}

export function readWorkflow({ name, path, scope }: Resource): Workflow {
  const text = scope === "built-in" ? BUGFIX : readText(path);
  const file = parseAs(WorkflowFile, text.replaceAll("\r\n", "\n"), path);
  const { description, max_nodes: maxNodes = DEFAULT_VISITS, nodes } = file;
  const ids = nodes.map(({ id }) => id);
  for (const [index, node] of nodes.entries()) {
    const isIdTaken = ids.indexOf(node.id) < index || EXITS.includes(node.id);
    const problem = isIdTaken ? "has an id that is taken. Rename it" : findNodeProblem(node, ids);
    if (problem) throw new Refusal(`${path}: the node ${node.id} ${problem}.`);
  }
  return Workflow.create({
    name,
    description,
    maxNodes,
    nodes: nodes.map(({ tools, choices = {}, ...node }) => ({
      ...node,
      tools: tools && { names: tools },
      choices: Object.entries(choices).map(([choice, next]) => ({ name: choice, next })),
    })),
  });
}

function findNodeProblem(
  { prompt, next, passed, failed, choices = {} }: z.infer<typeof Node>,
  ids: string[],
): string | undefined {
  const chosen = Object.values(choices);
  const edgeKinds = [next, passed || failed, chosen.length].filter(Boolean);
  const hasOnlyPassedOrFailed = Boolean(passed) !== Boolean(failed);
  if (edgeKinds.length !== 1 || hasOnlyPassedOrFailed)
    return "needs exactly one of these: next; passed and failed; choices";
  if (!prompt && !passed) return "needs a prompt, unless it only runs the checks, with passed and failed";
  const unknownTarget = [next, passed, failed, ...chosen].find((to) => to && ![...ids, ...EXITS].includes(to));
  return unknownTarget && `leads to ${unknownTarget}, which is no node. Use one of: ${[...ids, ...EXITS].join(", ")}`;
}
