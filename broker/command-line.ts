// Parses a shell command line into the commands that it would run.
import { type Command, parse, type Redirect, type SyntaxNode } from "unbash";

/** A word is undefined if only running the line would tell its value, as with a variable or a glob. */
export type Word = string | undefined;

export interface CommandLine {
  /** The words of each command, including the commands in substitutions, loops and functions. */
  commands: Word[][];
  /** The line parses, and does nothing but run those commands: it writes no file, and sets or defines nothing. */
  isPlain: boolean;
  hasSyntaxError: boolean;
  /** Part of the line is nested too deeply to be read, so `commands` is incomplete. */
  isTooDeep: boolean;
}

export const MAX_DEPTH = 8;

const STRUCTURE = ["Script", "Statement", "AndOr", "Pipeline", "Command", "Subshell", "BraceGroup", "CompoundList"];
/** A word that is made of only these nodes has a known value. */
const LITERAL_NODES = ["Word", "Literal", "SingleQuoted", "DoubleQuoted", "AnsiCQuoted"];
/** A plain line has only these nodes, and redirections that write nothing. */
const PLAIN_NODES = [
  ...STRUCTURE,
  ...LITERAL_NODES.filter((type) => type !== "AnsiCQuoted"),
  "Redirected",
  "Glob",
  "FileDescriptor",
  "HereDoc",
  "HereDocDelimiter",
  "HereDocBody",
];

export function parseCommandLine(line: string): CommandLine {
  const { nodes, isTooDeep } = listNodes(parse(line));
  const commands = nodes.flatMap((node) => (node.type === "Command" && node.name ? [listWords(node)] : []));
  const hasSyntaxError = nodes.some((node) => node.type === "Script" && Boolean(node.errors?.length));
  const isPlain = !isTooDeep && !hasSyntaxError && nodes.every(isPlainNode);
  return { commands, isPlain, hasSyntaxError, isTooDeep };
}

function listWords({ name, args }: Command): Word[] {
  return [name, ...args].map((word) => {
    if (word?.type !== "Word") return word?.text;
    const isLiteral = listNodes(word).nodes.every(({ type }) => LITERAL_NODES.includes(type));
    return isLiteral ? word.value : undefined;
  });
}

function isPlainNode(node: SyntaxNode): boolean {
  return node.type === "Redirect" ? writesNothing(node) : PLAIN_NODES.includes(node.type);
}

function writesNothing({ operator, target }: Redirect): boolean {
  // Where there is no bash, sh reads `&>` as the end of one command and the start of another.
  if (operator.startsWith("&")) return false;
  const text = target?.text ?? "";
  const onlyMovesDescriptor = operator.endsWith("&") && /^(\d+|-)$/.test(text);
  return operator === "<" || text === "/dev/null" || onlyMovesDescriptor;
}

/**
 * Walks the tree through JSON.stringify, because the parser makes some of a node's children only when asked, and its
 * JSON form asks for all. The parser reads a substitution's text again at each level, so the walk stops at MAX_DEPTH.
 */
function listNodes(root: SyntaxNode): { nodes: SyntaxNode[]; isTooDeep: boolean } {
  const nodes: SyntaxNode[] = [];
  const depths = new Map<unknown, number>();
  let isTooDeep = false;
  JSON.stringify(root, function (this: Record<string, SyntaxNode>, key, json): unknown {
    const parentDepth = depths.get(this) ?? -1;
    const depth = json?.type === "Script" ? parentDepth + 1 : parentDepth;
    if (depth > MAX_DEPTH) {
      isTooDeep = true;
      return undefined;
    }
    depths.set(json, depth);
    const node = this[key];
    if (node && json?.type) nodes.push(node);
    return json;
  });
  return { nodes, isTooDeep };
}
