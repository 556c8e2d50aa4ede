// Discovery and validation: from the model's call to something that the broker can judge.
import * as z from "zod";
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { PreparedCall, ToolCall, ToolSpec } from "../proto/gen/qi/v1/types.ts";
import { messageOf } from "../proto/runtime/errors.ts";
import { sha256 } from "../proto/runtime/hash.ts";
import { holdsMask } from "../proto/runtime/secrets.ts";
import { Feedback } from "./feedback.ts";
import { TOOLS } from "./tools/index.ts";
import type { Declared, Offer, Tool } from "./tools/tool.ts";

const MAX_SUMMARY_CHARS = 500;

export function toolSpecs(offer: Offer): ToolSpec[] {
  return TOOLS.filter(({ errand }) => !errand).map(
    ({ name, description, capability, supersededBy = "", unoffered = [], parameters, offered }) => {
      const { $schema: _, ...schema } = z.toJSONSchema(offered?.(offer) ?? parameters, {
        // Limits are enforced here and explained when hit; in the schema they only cost tokens.
        override: ({ jsonSchema }): void => {
          for (const key of ["minimum", "maximum", "minLength", "maxLength", "additionalProperties"])
            delete jsonSchema[key];
          for (const key of unoffered) delete jsonSchema.properties?.[key];
        },
      });
      return { name, description, capability, supersededBy, parameters: JSON.stringify(schema) };
    },
  );
}

/** Throws Feedback for a call that cannot be made. */
export function prepare(call: ToolCall, scope: Scope): { prepared: PreparedCall; declared: Declared } {
  const tool = TOOLS.find(({ name, errand }) => name === call.tool && (scope.errand || !errand));
  if (!tool) {
    throw new Feedback(
      "UNKNOWN_TOOL",
      `There is no tool ${JSON.stringify(call.tool)}. Use one of those you were offered.`,
    );
  }
  if (tool.capability !== "read" && holdsMask(call.arguments)) {
    throw new Feedback(
      "MASKED_TEXT",
      "Nothing ran: the call holds a [qi-secret:…] mask, which stands for a secret and is in no file. Use edit on the text around it.",
    );
  }
  const declared = tool.declare(validate(tool, call.arguments), scope);
  const prepared = {
    tool: tool.name,
    workspace: scope.workspace,
    argumentsHash: sha256(call.arguments),
    capability: tool.capability,
    resources: declared.resources,
    summary: declared.summary.slice(0, MAX_SUMMARY_CHARS).toWellFormed(),
    incremental: tool.incremental ?? false,
    question: "question" in declared ? declared.question : undefined,
  };
  return { prepared, declared };
}

function validate(tool: Tool, text: string): Record<string, unknown> {
  const parsed = tool.parameters.safeParse(parseArguments(text));
  if (parsed.success) return parsed.data;
  const signature = Object.entries(tool.parameters.shape).map(([key, type]) => key + (type.isOptional() ? "?" : ""));
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length ? `${path.join(".")}: ${message}` : message,
  );
  throw new Feedback("INVALID_ARGUMENTS", `${problems.join("\n")}\nExpected: ${tool.name}(${signature.join(", ")})`);
}

/** Nothing is repaired: half of a cut-off call is worse than none. */
function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text.trim() || "{}", (key, value: unknown) => {
      if (typeof value === "string" && !value.isWellFormed()) throw new Error(`${key} holds half of a surrogate pair`);
      // Many models spell an absent argument as null.
      return value ?? undefined;
    });
  } catch (error) {
    throw new Feedback(
      "INVALID_ARGUMENTS",
      `Nothing ran: the arguments are not valid JSON (${messageOf(error)}). ` +
        "If your output was cut off, split the work into smaller calls.",
    );
  }
}
