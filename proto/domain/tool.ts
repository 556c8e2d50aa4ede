// What the kernel's tools and the executor's have in common: how one is defined, how it is offered to a model, and
// how a call to it is checked and described for the broker.
import * as z from "zod";
import {
  type LeaseCapability,
  type PreparedCall,
  type Question,
  type Resource,
  type ToolCall,
  ToolSpec,
} from "../gen/qi/v1/types.ts";
import { messageOf } from "../sys/errors.ts";
import { sha256 } from "../sys/hash.ts";

/**
 * `Offer` is what the service knows of the Run that the tool may be offered to. Each service adds its own method
 * `declare`, which makes a CallDeclaration from a call's arguments.
 */
export interface ToolDefinition<Offer, Parameters extends z.ZodObject = z.ZodObject> {
  name: string;
  /** Keep it short, since it is sent with every request to the model. */
  description: string;
  /** The tool is offered only to a Run that has this grant, or may be given it. */
  capability: LeaseCapability;
  parameters: Parameters;
  /** Only the user or the runtime may call it. No model is offered it. */
  internal?: boolean;
  /** A call to it waits for the earlier calls of its Step, even if it only reads. */
  inOrder?: boolean;
  /** It changes part of a file, so several calls can follow one another in one Step. */
  incremental?: boolean;
  /** If the tool of this name is offered, this one is hidden. */
  supersededBy?: string;
  /** Without this, the tool is offered to every Run that has its grant. */
  isUseful?(offer: Offer): boolean;
  /** The parameters to show the model, if they are fewer than `parameters` or depend on the Run. */
  offeredParameters?(offer: Offer): z.ZodObject;
}

/** What a call would touch, as its tool declares before the broker decides. */
export interface CallDeclaration {
  resources: Resource[];
  /** One line for people, such as the path or the command. */
  summary: string;
  /** It is set if this call needs another capability than its tool names. */
  capability?: LeaseCapability;
  /** Why a command asks for more than its sandbox gives. */
  reason?: string;
  /** If it is set, nothing runs, and the user's answer is the call's result. */
  question?: Question;
}

const MAX_SUMMARY_CHARS = 500;

/** llama.cpp makes a grammar of a schema, and refuses one that counts to 2,000. An error states any longer limit. */
const LONGEST_SHOWN_LIMIT = 1999;

/** Converting every schema again would add milliseconds to each Run's start. */
const jsonSchemas = new WeakMap<z.ZodObject, string>();

export function offerTools<Offer>(tools: readonly ToolDefinition<Offer>[], offer: Offer): ToolSpec[] {
  const useful = tools.filter((tool) => !tool.internal && (tool.isUseful?.(offer) ?? true));
  return useful.map((tool) => {
    const parameters = toJsonSchema(tool.offeredParameters?.(offer) ?? tool.parameters);
    return ToolSpec.create({ ...tool, parameters });
  });
}

/** The model is shown the same schema that `checkArguments` enforces. */
function toJsonSchema(parameters: z.ZodObject): string {
  const known = jsonSchemas.get(parameters);
  if (known) return known;
  const { $schema: _, ...schema } = z.toJSONSchema(parameters, {
    override: ({ jsonSchema }): void => {
      if ((jsonSchema.maxLength ?? 0) > LONGEST_SHOWN_LIMIT) delete jsonSchema.maxLength;
      // zod gives every integer these bounds, which only cost tokens.
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  const text = JSON.stringify(schema);
  jsonSchemas.set(parameters, text);
  return text;
}

/** The broker signs a digest of what this returns. */
export function describeCall(
  tool: ToolDefinition<never>,
  call: ToolCall,
  workspace: string,
  declaration: CallDeclaration,
): PreparedCall {
  return {
    tool: tool.name,
    workspace,
    argumentsHash: sha256(call.arguments),
    capability: declaration.capability ?? tool.capability,
    resources: declaration.resources,
    summary: declaration.summary.slice(0, MAX_SUMMARY_CHARS).toWellFormed(),
    incremental: tool.incremental ?? false,
    question: declaration.question,
    reason: declaration.reason ?? "",
  };
}

/** Returns the arguments, or a text that says what is wrong. Nothing is repaired, so a cut-off call never half runs. */
export function checkArguments(
  { name, parameters }: ToolDefinition<never>,
  text: string,
): Record<string, unknown> | string {
  let given: unknown;
  try {
    given = JSON.parse(text.trim() || "{}", (key, value: unknown) => {
      if (typeof value === "string" && !value.isWellFormed()) throw new Error(`${key} holds half of a surrogate pair`);
      // Many models spell an absent argument as null.
      return value ?? undefined;
    });
  } catch (error) {
    return (
      `Nothing ran: the arguments are not valid JSON (${messageOf(error)}). ` +
      "If your output was cut off, split the work into smaller calls."
    );
  }
  const parsed = parameters.safeParse(given);
  if (parsed.success) return parsed.data;
  const signature = Object.entries(parameters.shape).map(([key, type]) => key + (type.isOptional() ? "?" : ""));
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length ? `${path.join(".")}: ${message}` : message,
  );
  return `${problems.join("\n")}\nExpected: ${name}(${signature.join(", ")})`;
}
