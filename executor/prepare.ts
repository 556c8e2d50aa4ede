// Discovery and validation: from the model's call to something that the broker can judge.
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { PreparedCall, ToolCall, ToolSpec } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/runtime/errors.ts";
import { sha256 } from "../proto/runtime/hash.ts";
import { sessionDirectory } from "../proto/runtime/paths.ts";
import { holdsMask } from "../proto/runtime/secrets.ts";
import { checkArguments, clipSummary, specOf } from "../proto/runtime/tool-calls.ts";
import { Artifacts } from "./artifacts.ts";
import { Feedback } from "./feedback.ts";
import { TOOLS } from "./tools/index.ts";
import type { Context, Declared, Offer } from "./tools/tool.ts";

export function toolSpecs(offer: Offer): ToolSpec[] {
  return TOOLS.filter((tool) => !tool.errand && (tool.useful?.(offer) ?? true)).map((tool) =>
    specOf({ ...tool, parameters: tool.offered?.(offer) ?? tool.parameters }),
  );
}

/** Throws Feedback for a call that cannot be made. */
export function prepare(
  call: ToolCall,
  scope: Scope,
  { home, servers }: Pick<Context, "home" | "servers">,
): { prepared: PreparedCall; declared: Declared } {
  const tool = TOOLS.find(({ name, errand }) => name === call.tool && (scope.errand || !errand));
  if (!tool) {
    throw new Feedback(
      "UNKNOWN_TOOL",
      `There is no tool ${JSON.stringify(call.tool)}. Use one of those you were offered.`,
    );
  }
  if ((tool.capability !== "read" || tool.inOrder) && holdsMask(call.arguments)) {
    throw new Feedback(
      "MASKED_TEXT",
      "Nothing ran: the call holds a [qi-secret:…] mask, which stands for a secret and is in no file. Use edit on the text around it.",
    );
  }
  const args = checkArguments(tool, call.arguments);
  if (typeof args === "string") throw new Feedback("INVALID_ARGUMENTS", args);
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")), scope.secrets);
  const declared = tool.declare(args, { ...scope, home }, { artifacts, servers });
  const prepared = {
    tool: tool.name,
    workspace: scope.workspace,
    argumentsHash: sha256(call.arguments),
    capability: declared.capability ?? tool.capability,
    resources: declared.resources,
    summary: clipSummary(declared.summary),
    incremental: tool.incremental ?? false,
    question: undefined,
    reason: declared.reason ?? "",
  };
  return { prepared, declared };
}
