// Recognises a tool call that a model wrote in its chat template's own markup, and that its server did not parse. Such
// a call is never run, since the text may only repeat something that the model has read.
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";

/** These open a call in the templates of Qwen, Hermes, GLM, Llama, MiniMax, Claude, Mistral, DeepSeek and Kimi. */
const CALL_MARKUP =
  /<(\w+:)?tool_call>\s*(\{|<function|<invoke|\w+\s*<arg_key)|<function=\w+>|<\W*(DSML\W*)?invoke name=|\[TOOL_CALLS\]|<[|｜]tool[_▁]calls?[_▁]/;
const WHOLE_PATCH = /^\*\*\* Begin Patch$[\s\S]*^\*\*\* End Patch$/m;
/** An answer about such markup has it in a block or a span of code. */
const QUOTED_CODE = /^```[\s\S]*?^```|`[^`\n]*`/gm;
/** Small models also send a call as a JSON object that is the whole reply. This captures the tool's name. */
const CALL_AS_JSON = /^\s*(?:```(?:json)?\s*)?\[?\s*\{\s*"name":\s*"(\w+)",\s*"(?:arguments|parameters)":/;

export function hasCallAsText(text: string, offered: readonly ToolSpec[]): boolean {
  const named = CALL_AS_JSON.exec(text)?.[1];
  if (offered.some(({ name }) => name === named)) return true;
  const forms = offered.some(({ name }) => name === "apply_patch") ? [CALL_MARKUP, WHOLE_PATCH] : [CALL_MARKUP];
  return forms.some((form) => form.test(text) && form.test(text.replace(QUOTED_CODE, "")));
}
