// What each wire's providers are known to refuse in a request. Every scripted server applies these rules, so that any
// test fails if Qi sends something that would end a real Session. The facts here are independent of Qi's catalog.

const TOOL_NAME = /^[A-Za-z_][\w-]{0,63}$/;
/** The efforts that these models answer with a 400. */
const REFUSED_EFFORTS = {
  "gpt-5.4-mini": ["minimal", "max"],
  "gpt-5": ["none", "xhigh", "max"],
  "gpt-4o": ["none", "minimal", "low", "medium", "high", "xhigh", "max"],
  "claude-sonnet-4-6": ["xhigh"],
  "gemini-3.8-flash": ["minimal", "xhigh", "max"],
};

export const signature = (thought: string) => `signed:${thought}`;

function demand(condition: unknown, refusal: string) {
  if (!condition) throw new Error(refusal);
}

export function parseStrictly(text: string) {
  if (!/\\ud[89a-f]/i.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value) => {
    demand(key.isWellFormed() && (typeof value !== "string" || value.isWellFormed()), "ill-formed Unicode");
    return value;
  });
}

/** Kimi wants a type on every property. Others refuse a union at the root, a reference or a tuple. */
function checkTools(tools: { name: string; schema }[] | undefined, choice: unknown) {
  demand(tools?.length !== 0, "the list of tools is empty");
  demand(tools || !choice, "tool_choice is only allowed when tools are given");
  demand(new Set(tools?.map(({ name }) => name)).size === (tools?.length ?? 0), "a tool's name is used twice");
  for (const { name, schema } of tools ?? []) {
    demand(TOOL_NAME.test(name), `the tool name ${name} is not valid`);
    demand(schema.type === "object" && !schema.anyOf && !schema.oneOf, `the schema of ${name} is not an object's`);
    demand(!/"(\$ref|prefixItems)"/.test(JSON.stringify(schema)), `the schema of ${name} is not portable`);
    // llama.cpp cannot make a grammar of these, and OpenAI refuses a lookaround too.
    const ungrammatical = /"pattern":"[^"]*(\(\?[=!<]|\\\\[dws])|"max(Length|Items)":([2-9]\d{3}|\d{5,})/;
    demand(!ungrammatical.test(JSON.stringify(schema)), `no grammar can be made of the schema of ${name}`);
    for (const [key, property] of Object.entries(schema.properties ?? {})) {
      demand(typeof property.type === "string", `${name}.${key} has no type`);
    }
  }
}

function checkEffort(model: string, effort: string | undefined) {
  demand(!REFUSED_EFFORTS[model]?.includes(effort), `${model} does not support the effort ${effort}`);
}

function checkArguments(text: string) {
  demand(parseStrictly(text)?.constructor === Object, "past arguments are not an object");
}

export function checkChatRequest({ model, messages, tools, tool_choice, reasoning_effort }) {
  checkTools(
    tools?.map(({ function: { name, parameters } }) => ({ name, schema: parameters })),
    tool_choice,
  );
  checkEffort(model, reasoning_effort);
  const isMistral = /stral/.test(model);
  let open: string[] = [];
  for (const [index, message] of messages.entries()) {
    const { role, content, tool_calls: calls, tool_call_id: id = "" } = message;
    if (role === "tool") {
      demand(open.includes(id), `the result ${id} answers no call`);
      demand(typeof content === "string", "a result holds more than text");
      open = open.filter((each) => each !== id);
    } else {
      demand(open.length === 0, `the call ${open[0]} has no result`);
      open = calls?.map((each) => each.id) ?? [];
      demand(new Set(open).size === open.length && !open.includes(""), "a call's id is empty or used twice");
    }
    demand(content || calls?.length, `an empty ${role} message`);
    demand(role !== "system" || index === 0, "a system message is not the first");
    demand(!(isMistral && role === "user" && messages[index - 1]?.role === "tool"), "role 'user' after role 'tool'");
    const lacksReasoning = calls && /^(deepseek|kimi)/.test(model) && !message.reasoning_content;
    demand(!lacksReasoning, "reasoning_content is missing in an assistant message with calls");
    for (const { id: callId, function: used } of calls ?? []) {
      demand(isMistral ? /^[a-zA-Z0-9]{9}$/.test(callId) : callId.length <= 40, `the id ${callId} is not valid`);
      demand(/^[\w-]{1,64}$/.test(used.name), `the tool name ${used.name} is not valid`);
      checkArguments(used.arguments);
    }
  }
  demand(open.length === 0, `the call ${open[0]} has no result`);
  demand(messages.at(-1)?.role !== "assistant", "the last message is the assistant's");
}

function checkResponsesRequest({ model, input, tools, tool_choice, reasoning, store, include, max_output_tokens }) {
  const functions = tools?.flatMap((tool) => tool.tools ?? tool);
  checkTools(
    functions?.map(({ name, parameters }) => ({ name, schema: parameters })),
    tool_choice,
  );
  checkEffort(model, reasoning?.effort);
  demand(functions?.every(({ strict }) => strict === false) ?? true, "a schema is not fit for strict mode");
  demand(!(include && model === "gpt-4o"), "Encrypted content is not supported with this model.");
  demand(!(max_output_tokens < 16), "max_output_tokens is below its minimum");
  for (const [index, item] of input.entries()) {
    demand(item.role !== "system", "a system message is not allowed");
    if (item.type === "function_call") {
      demand(item.call_id && item.call_id.length <= 64, "a call's id is empty or too long");
      checkArguments(item.arguments);
    }
    if (item.type !== "reasoning" || !model.startsWith("gpt-")) continue;
    demand(store !== false || !item.id || item.encrypted_content, `Item with id '${item.id}' not found.`);
    const next = input[index + 1];
    const isFollowed = next && next.role !== "user" && next.type !== "function_call_output";
    demand(isFollowed, "An item of type 'reasoning' was provided without its required following item.");
  }
}

/** Claude takes its thinking back only after the prompt that it was made for. Cache marks and thinking do not count. */
function describePrefix({ system, tools }, messages) {
  const isThinking = (block) => block.type.endsWith("thinking");
  const said = messages.map(({ content }) => content.filter((block) => !isThinking(block)));
  return JSON.stringify([system, tools, said], (key, value) => (key === "cache_control" ? undefined : value));
}

function checkToolChanges({ tools = [], messages }, headers) {
  const known = new Set(tools.map(({ name }) => name));
  for (const { role, content } of messages) {
    for (const { type, tool } of content.filter(({ type }) => /^tool_(addition|removal)$/.test(type))) {
      demand(role === "system", `a ${type} block is outside a system message`);
      demand(headers["anthropic-beta"]?.includes("inline-tools-2026-09-15"), `${type} needs its beta header`);
      if (tool.type === "tool_definition") known.add(tool.definition.name);
      else demand(known.has(tool.name), "tool_reference_unresolved");
    }
  }
}

function checkAnthropicRequest(body, headers, prefixes: Set<string>) {
  const { model = "", messages, tools, tool_choice, thinking, max_tokens, output_config } = body;
  checkTools(
    tools?.map(({ name, input_schema }) => ({ name, schema: input_schema })),
    tool_choice,
  );
  checkEffort(model, output_config?.effort);
  demand(max_tokens > 0, "max_tokens is required");
  demand(JSON.stringify(body).split('"cache_control"').length <= 5, "more than four cache marks");
  const budget = thinking?.budget_tokens;
  demand(!budget || (budget >= 1024 && budget < max_tokens), "the budget for thinking is out of range");
  demand(!/opus-5-5/.test(model) || !thinking || thinking.type === "adaptive", "this model's thinking is adaptive");
  demand(!/haiku-4-5/.test(model) || thinking?.type !== "adaptive", "this model has no adaptive thinking");
  demand(messages.at(-1).role !== "assistant", "the last message is the assistant's");
  const roles = messages.map(({ role }) => role).join(" ");
  demand(/^(user (system )?assistant )*user( system)?$/.test(roles), "the roles are out of order");
  demand(!roles.includes("system") || /-5-5/.test(model), "role 'system' is not supported on this model");
  checkToolChanges(body, headers);
  for (const [index, { content }] of messages.entries()) {
    demand(content.length > 0, "an empty message");
    const results = content.filter(({ type }) => type === "tool_result");
    const calls = messages[index - 1]?.content.filter(({ type }) => type === "tool_use") ?? [];
    demand(results.length === calls.length, "a tool_use has no tool_result immediately after it");
    demand(
      results.every((result, at) => content[at] === result),
      "the results do not open their message",
    );
    for (const block of content) {
      demand(block.type !== "text" || block.text.trim(), "a text block is empty");
      if (block.type !== "thinking") continue;
      demand(block.signature === signature(block.thinking), "Invalid `signature` in `thinking` block");
      const isBound = prefixes.has(describePrefix(body, messages.slice(0, index)));
      demand(isBound || /haiku-4-5/.test(model), "This thinking is bound to a different conversation.");
    }
  }
  const ids = messages.flatMap(({ content }) => content.flatMap(({ type, id }) => (type === "tool_use" ? id : [])));
  demand(new Set(ids).size === ids.length && ids.every((id) => /^[\w-]+$/.test(id)), "a call's id is not valid");
  prefixes.add(describePrefix(body, messages));
}

/** These are Vertex's rules. The Gemini API takes more, and Qi sends both the same. */
function checkGeminiRequest({ contents, tools, toolConfig, generationConfig }, url: string) {
  const model = /models\/([^:]+)/.exec(url)?.[1] ?? "";
  checkTools(
    tools?.[0].functionDeclarations.map(({ name, parametersJsonSchema }) => ({ name, schema: parametersJsonSchema })),
    toolConfig,
  );
  demand(!/"maxItems":\d\d/.test(JSON.stringify(tools ?? [])), "Request contains an invalid argument.");
  const { thinkingLevel, thinkingBudget } = generationConfig?.thinkingConfig ?? {};
  checkEffort(model, thinkingLevel?.toLowerCase());
  demand(!(model === "gemini-2.5-pro" && thinkingBudget < 128), "This model only works in thinking mode.");
  demand(contents.at(-1).role === "user", "Requests ending with a model turn are not supported.");
  for (const [index, { parts }] of contents.entries()) {
    demand(parts.length > 0, "a content has no parts");
    const results = parts.flatMap(({ functionResponse }) => functionResponse ?? []);
    const calls = contents[index - 1]?.parts.filter(({ functionCall }) => functionCall) ?? [];
    demand(results.length === calls.length, "The number of function responses is not that of the calls before them.");
    // Vertex gives this misleading reason for a content that mixes results with other parts.
    demand(!results.length || results.length === parts.length, "Requests ending with a model turn are not supported.");
    const hasSameIds = results.every(({ id }, at) => id === calls[at].functionCall.id);
    demand(hasSameIds, "A function response lacks the id of its call.");
    const hasNestedParts = results.some((result) => result.parts);
    demand(!(model.startsWith("gemini-2") && hasNestedParts), "This model takes no parts in a function response.");
    demand(calls.length === 0 || calls[0].thoughtSignature, "A function call is missing a thought_signature.");
  }
}

/** Returns a function that throws for a request that the wire's providers would refuse. It serves one server. */
export function createRules(wire: string) {
  const prefixes = new Set<string>();
  return (body, url: string, headers) => {
    if (wire === "chat") checkChatRequest(body);
    else if (wire === "responses") checkResponsesRequest(body);
    else if (wire === "anthropic") checkAnthropicRequest(body, headers, prefixes);
    else checkGeminiRequest(body, url);
  };
}
