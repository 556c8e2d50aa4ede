import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { createPathTest } from "../../proto/domain/path-patterns.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { quote } from "../../proto/sys/shell.ts";
import { INLINE_OUTPUT_CHARS } from "../base/limits.ts";
import { completedResult } from "../base/results.ts";
import { formatDiff, labelDiff } from "../files/edit/diff.ts";
import { type FileContent, readVersion } from "../files/edit/rewrite.ts";
import { listPatchPaths, type PatchSection, parsePatch } from "../files/patch/parse.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { type FileTarget, resolveForReading, resolveTarget } from "../files/tool-paths.ts";
import { runCommand } from "../process/command.ts";
import { type DeclaredCall, defineTool, type Tool, type ToolContext } from "./tool.ts";

/** The event that a hook runs for. Its command gets this on stdin, as JSON. */
interface HookEvent {
  when: string;
  tool?: string;
  arguments?: { path?: unknown; from?: unknown; to?: unknown; input?: unknown };
}

/** What one run of a hook's command is about. */
interface Subject {
  event: HookEvent;
  target?: FileTarget;
}

interface HookResult {
  result: Result;
  target?: FileTarget;
}

/** If a path does not exist, these tools read one whose name looks the same, so a hook has to judge that one. */
const READING_TOOLS = ["read", "grep", "find"];

const HookArguments = z.strictObject({
  command: z.string(),
  paths: z.array(z.string()),
  tools: z.array(z.string()).default([]),
  timeoutMs: z.int(),
});
type HookArguments = z.infer<typeof HookArguments>;

/** Runs one of the user's hooks, in a sandbox of its own. */
export const hook: Tool = defineTool({
  name: "hook",
  description: "",
  capability: "hook",
  internal: true,
  parameters: HookArguments,
  declare: (args): DeclaredCall => ({
    resources: [Resource.create({ kind: "check", name: args.command })],
    summary: args.command,
    run: (context): Promise<Result> => runHook(args, context),
  }),
});

/** Only a `before` hook stops at a failure. The others go on, so that a formatter still sees a patch's other files. */
async function runHook(args: HookArguments, context: ToolContext): Promise<Result> {
  const { command, timeoutMs } = args;
  const event: HookEvent = JSON.parse(context.subject);
  // The kernel sends the call's arguments as the text that the model wrote.
  event.arguments &&= unlessMalformed(() => JSON.parse(String(event.arguments))) ?? {};
  const results: HookResult[] = [];
  for (const subject of listSubjects(event, args, context.scope)) {
    const result = await runOnce(command, timeoutMs, subject, context);
    results.push({ result, target: subject.target });
    const mayGoOn = result.outcome === "completed" || (result.outcome === "failed" && event.when !== "before");
    if (!mayGoOn) break;
  }
  return mergeResults(results);
}

/**
 * Lists what the hook runs for. With patterns, that is only a call on a file that one of them matches. A patch counts
 * as a call on each of its files, with that file as its `path`.
 */
function listSubjects(event: HookEvent, { paths: patterns, tools }: HookArguments, scope: Scope): Subject[] {
  const sections = event.tool === "apply_patch" && unlessMalformed(() => parsePatch(String(event.arguments?.input)));
  const events = sections
    ? listPatchPaths(selectSections(sections, tools)).map((path) => ({
        ...event,
        arguments: { path, input: event.arguments?.input },
      }))
    : [event];
  const subjects = events.map((each) => ({ event: each, target: findTarget(each, patterns, scope) }));
  return subjects.filter(({ target }) => target || patterns.length === 0);
}

/** A hook that names other tools than apply_patch runs for the sections that do those tools' work. */
function selectSections(sections: readonly PatchSection[], tools: readonly string[]): readonly PatchSection[] {
  if (tools.length === 0 || tools.includes("apply_patch")) return sections;
  return sections.filter((section) => listToolsLike(section).some((tool) => tools.includes(tool)));
}

function listToolsLike(section: PatchSection): string[] {
  if (section.kind !== "update") return [section.kind === "add" ? "write" : "remove"];
  return [...(section.hunks.length > 0 ? ["edit"] : []), ...(section.moveTo ? ["move"] : [])];
}

async function runOnce(
  command: string,
  timeoutMs: number,
  { event, target }: Subject,
  context: ToolContext,
): Promise<Result> {
  const { scope, sandbox, sandboxes } = context;
  const mayChangeTarget = target && event.when === "after" && isWithin(scope.workspace, target.real);
  const before = mayChangeTarget ? await readVersion(target).catch(rethrowIfBug) : undefined;
  // A `before` hook is a guard, so it gets no access to the project's writable caches, where a command could have
  // planted code. Other hooks need the packages that commands have installed there.
  const store = event.when === "before" ? undefined : "project";
  const audience = { kind: "server", commands: [command] } as const;
  const isolated = await sandboxes.openIsolated(scope, sandbox, { audience, store });
  try {
    writeFileSync(join(isolated.tmp.outside, ".qi-hook.json"), `${JSON.stringify(event)}\n`);
    const line = `exec <${quote(`${isolated.tmp.inside}/.qi-hook.json`)}\n${command}`;
    // A path that starts with a dash would be parsed as an option.
    const variables = { QI_TOOL: event.tool ?? "", QI_PATH: target?.shown.replace(/^-/, "./-") ?? "" };
    const result = await runCommand(line, timeoutMs, { isolated }, context, { variables });
    return target && before ? await withFileChange(result, target, before, context) : result;
  } finally {
    await isolated.close();
  }
}

/** Returns the first file among the call's arguments that the patterns match. */
function findTarget(event: HookEvent, patterns: string[], scope: Scope): FileTarget | undefined {
  const { path, to, from } = event.arguments ?? {};
  const named = [path, to, from].filter((each) => typeof each === "string");
  const resolve = READING_TOOLS.includes(event.tool ?? "") ? resolveForReading : resolveTarget;
  const targets = named.flatMap((each) => unlessMalformed(() => resolve(scope, each)) ?? []);
  return patterns.length === 0
    ? targets[0]
    : targets.find(({ real }) => createPathTest(patterns, scope.workspace, "forbid")(real));
}

/**
 * The last run that did not complete gives the outcome. Outputs that are equal, as a type checker's are, count once.
 */
function mergeResults(runs: readonly HookResult[]): Result {
  if (runs.length <= 1) return runs[0]?.result ?? completedResult("");
  const failures = runs.filter(({ result }) => result.outcome !== "completed");
  const merged: Result = { ...(failures.at(-1)?.result ?? completedResult("")), seen: [], masked: 0 };
  const outputs = new Set<string>();
  const diffs: string[] = [];
  // Failures come first, so that they are not among the outputs that are left out.
  for (const { result, target } of new Set([...failures, ...runs])) {
    if (result.diff) diffs.push(labelDiff(target?.shown, target?.shown, result.diff));
    if (!result.output || outputs.has(result.output)) continue;
    if ([...outputs].join("").length > INLINE_OUTPUT_CHARS) {
      outputs.add("[its output for the other files is left out]");
      continue;
    }
    outputs.add(result.output);
    merged.seen.push(...result.seen);
    merged.masked += result.masked;
  }
  return { ...merged, output: [...outputs].join("\n"), diff: diffs.join("\n") };
}

/**
 * Appends the diff if the hook, such as a formatter, changed the file. The model can then edit it without rereading it.
 */
async function withFileChange(
  result: Result,
  target: FileTarget,
  before: FileContent,
  { scope, versions }: ToolContext,
): Promise<Result> {
  const { withheld, unreadable } = pathRulesOf(scope);
  if (withheld(target.real) || unreadable(target.real)) return result;
  const after = await readVersion(target).catch(rethrowIfBug);
  if (!after || after.hash === before.hash) return result;
  const diff = await formatDiff(before.bytes, after.bytes);
  if (!diff) return result;
  versions.putLater(after.bytes);
  const output = `${result.output}\n[It changed ${target.shown}:]\n${diff}`.trim();
  return { ...result, output, diff, seen: [{ path: target.real, hash: after.hash }] };
}

/**
 * Returns undefined if `work` throws. The hooked tool call may be malformed, but that is for its own tool to report.
 */
function unlessMalformed<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}
