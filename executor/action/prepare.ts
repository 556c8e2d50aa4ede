// Discovery and validation: from the model's call to something that the broker can judge.

import { holdsMask } from "../../proto/domain/secrets.ts";
import { checkArguments, describeCall, offerTools } from "../../proto/domain/tool.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall, ToolCall, ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { sessionDirectory } from "../../proto/sys/paths.ts";
import { Artifacts } from "../base/artifacts.ts";
import { ToolFailure } from "../base/results.ts";
import { TOOLS } from "../tools/index.ts";
import type { Context, Declared, Offer } from "../tools/tool.ts";

export function toolSpecs(offer: Offer): ToolSpec[] {
  return offerTools(TOOLS, offer);
}

/** Throws Feedback for a call that cannot be made. */
export function prepare(
  call: ToolCall,
  scope: Scope,
  { home, servers }: Pick<Context, "home" | "servers">,
): { prepared: PreparedCall; declared: Declared } {
  const tool = TOOLS.find(({ name, internal }) => name === call.tool && (scope.allowsInternalTools || !internal));
  if (!tool) {
    throw new ToolFailure(
      "UNKNOWN_TOOL",
      `There is no tool ${JSON.stringify(call.tool)}. Use one of those you were offered.`,
    );
  }
  if ((tool.capability !== "read" || tool.inOrder) && holdsMask(call.arguments)) {
    throw new ToolFailure(
      "MASKED_TEXT",
      "Nothing ran: the call holds a [qi-secret:…] mask, which stands for a secret and is in no file. Use edit on the text around it.",
    );
  }
  const args = checkArguments(tool, call.arguments);
  if (typeof args === "string") throw new ToolFailure("INVALID_ARGUMENTS", args);
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")), scope.secrets);
  const declared = tool.declare(args, { ...scope, home }, { artifacts, servers });
  const prepared = describeCall(tool, call, scope.workspace, declared);
  return { prepared, declared };
}
