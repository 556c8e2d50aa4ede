// Models send the names and shapes of the agents that they were trained in. This puts such a call into Qi's own terms
// before it is recorded, so that the policy, hooks and approvals all see the call that will run. Only what cannot change
// the meaning is rewritten. Anything else stays as it is, for the tool to refuse with what it expects.
import type { ToolCall, ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { quote } from "../../proto/sys/shell.ts";

type Arguments = Record<string, unknown>;

interface Schema {
  type?: string;
  properties?: Record<string, Schema>;
  items?: Schema;
}

/** Other agents' names for a tool, and for each of its parameters. */
interface Aliases {
  names: string[];
  parameters: Record<string, string[]>;
}

const PATH = ["file_path", "filePath", "filepath", "absolute_path", "target_file", "filename", "file"];
const DIRECTORY = ["dir_path", "directory", "dir"];
const ALIASES: Record<string, Aliases> = {
  read: {
    names: ["read_file", "view_file", "ls", "list_dir", "list_directory"],
    parameters: { path: [...PATH, ...DIRECTORY] },
  },
  write: { names: ["write_file", "write_to_file"], parameters: { path: PATH, content: ["contents", "file_text"] } },
  edit: {
    names: ["edit_file", "str_replace", "replace"],
    parameters: {
      path: PATH,
      old_text: ["old_string", "oldString", "old_str", "oldText"],
      new_text: ["new_string", "newString", "new_str", "newText"],
      replace_all: ["replaceAll"],
    },
  },
  apply_patch: { names: ["applypatch"], parameters: { input: ["patch", "patchText"] } },
  shell: {
    names: ["bash", "shell_command", "exec_command", "execute_command", "run_command", "run_shell_command"],
    parameters: {
      command: ["cmd"],
      directory: ["workdir", "cwd", "dir_path"],
      background: ["run_in_background", "is_background"],
    },
  },
  grep: {
    names: ["grep_search", "search_file_content"],
    parameters: { path: [...PATH, ...DIRECTORY], glob: ["include"], context: ["-C"] },
  },
  find: { names: ["glob"], parameters: { glob: ["pattern"], path: DIRECTORY } },
  remove: { names: ["delete_file"], parameters: { path: PATH } },
  fetch: { names: ["webfetch", "web_fetch"], parameters: {} },
};
/** These only say why the call is made, in the tools that have aliases. */
const EXPLANATIONS = ["description", "explanation", "justification", "instruction"];
/** These ask grep for what it does anyway. */
const GREP_DEFAULTS: Arguments = { "-n": true, output_mode: "content" };
/** Matches a whole command that gives a patch to apply_patch, perhaps after a `cd` to a plainly named directory. */
const PATCH_HEREDOC =
  /^\s*(?:cd (?<subdirectory>\w[\w./-]*|\/[\w./-]*) && )?apply_?patch\s*<<\s*(?<quote>['"]?)(?<end>\w+)\k<quote>[ \t]*\n(?<patch>\*\*\* Begin Patch\n[\s\S]*)\n\k<end>\s*$/;
const BARE_PATCH = /^\s*\*\*\* Begin Patch\n[\s\S]*\n\*\*\* End Patch\s*$/;
/** Matches the start of each line of a patch that names a file by a relative path. */
const RELATIVE_PATH_HEADER = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(?=[^/ ])/gm;

const parsedSchemas = new WeakMap<ToolSpec, Schema>();

export function normaliseCall(call: ToolCall, offered: readonly ToolSpec[]): ToolCall {
  const tool = findToolName(call.tool, offered);
  if (tool === "apply_patch" && BARE_PATCH.test(call.arguments)) return toPatchCall(call, call.arguments);
  const given = parseJson(call.arguments);
  // Arguments that were cut off are never repaired.
  if (!isObject(given)) return { ...call, tool };
  const spec = offered.find(({ name }) => name === tool);
  const args = decodeValues(renameParameters(tool, given), spec && schemaOf(spec)) as Arguments;
  if (tool === "shell") {
    args.command = toCommandLine(args.command);
    const patch = findPatch(args);
    if (patch) return toPatchCall(call, patch);
  }
  const text = JSON.stringify(args);
  return { ...call, tool, arguments: text === JSON.stringify(given) ? call.arguments : text };
}

function findToolName(given: string, offered: readonly ToolSpec[]): string {
  const name = given.replace(/^(functions|qi|default_api)[.:]/, "").toLowerCase();
  if (offered.some((tool) => tool.name === name)) return name;
  const [tool = given] = Object.entries(ALIASES).find(([own, { names }]) => own === name || names.includes(name)) ?? [];
  return tool;
}

/** An alias stays if the parameter is also there with another value, since either could be meant. */
function renameParameters(tool: string, given: Arguments): Arguments {
  const args = { ...given };
  const aliases = Object.hasOwn(ALIASES, tool) ? ALIASES[tool] : undefined;
  if (!aliases) return args;
  for (const explanation of EXPLANATIONS) delete args[explanation];
  for (const [name, others] of Object.entries(aliases.parameters)) {
    for (const alias of others.filter((each) => each in args)) {
      args[name] ??= args[alias];
      if (args[name] === args[alias] || args[alias] === null) delete args[alias];
    }
  }
  for (const [name, value] of Object.entries(tool === "grep" ? GREP_DEFAULTS : {})) {
    if (args[name] === value) delete args[name];
  }
  return args;
}

/** Decodes each number, boolean, array or object that was sent as a text where the schema asks for no text. */
function decodeValues(given: unknown, schema: Schema | undefined): unknown {
  if (!schema?.type || schema.type === "string") return given;
  const value = typeof given === "string" ? decodeText(given, schema.type) : given;
  if (Array.isArray(value)) return value.map((item) => decodeValues(item, schema.items));
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([name, each]) => [name, decodeValues(each, schema.properties?.[name])]);
  return Object.fromEntries(entries);
}

/** Returns the text itself unless it is the JSON of a value of that type. Python's spelling of a boolean also counts. */
function decodeText(text: string, type: string): unknown {
  const value = parseJson(type === "boolean" ? text.toLowerCase() : text);
  const foundType = Array.isArray(value) ? "array" : typeof value;
  return value !== null && foundType === (type === "integer" ? "number" : type) ? value : text;
}

/** Codex's models send a command as a list of words, most often a shell with its script. */
function toCommandLine(command: unknown): unknown {
  if (!Array.isArray(command) || !command.every((word) => typeof word === "string")) return command;
  const [program = "", flag = "", script] = command;
  const isScript = command.length === 3 && /^(\/(usr\/)?bin\/)?(ba)?sh$/.test(program) && /^-l?c$/.test(flag);
  if (isScript) return script;
  const isPatch = command.length === 2 && program === "apply_patch";
  return isPatch ? `apply_patch <<'QI_PATCH'\n${flag.trimEnd()}\nQI_PATCH` : command.map(quote).join(" ");
}

/** The tool's paths are relative to the workspace, so the directory in which the command would run goes before each. */
function findPatch({ command, directory }: Arguments): string | undefined {
  const start = directory ?? ".";
  if (typeof command !== "string" || typeof start !== "string" || start.includes("\n")) return undefined;
  const { patch, subdirectory } = PATCH_HEREDOC.exec(command)?.groups ?? {};
  const parts = subdirectory?.startsWith("/") ? [subdirectory] : [start, subdirectory];
  const prefix = parts.flatMap((part) => (part && part !== "." ? `${part.replace(/\/$/, "")}/` : [])).join("");
  return patch?.replace(RELATIVE_PATH_HEADER, (header) => header + prefix);
}

function toPatchCall(call: ToolCall, input: string): ToolCall {
  return { ...call, tool: "apply_patch", arguments: JSON.stringify({ input }) };
}

function schemaOf(spec: ToolSpec): Schema {
  const schema: Schema = parsedSchemas.get(spec) ?? JSON.parse(spec.parameters);
  parsedSchemas.set(spec, schema);
  return schema;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function isObject(value: unknown): value is Arguments {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
