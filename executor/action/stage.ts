import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { resultOfError } from "../base/error-result.ts";
import { listNestedInstructions } from "../files/nested-instructions.ts";
import type { DeclaredCall, ToolContext } from "../tools/tool.ts";
import type { StagedEffect } from "./effects.ts";
import { storeWholeFiles } from "./whole-files.ts";

/**
 * Wraps a declared call so that running it never throws: errors become failed results. Secrets in every result are
 * masked here, before it reaches the journal.
 */
export async function stageCall(declared: DeclaredCall, context: ToolContext): Promise<StagedEffect> {
  const mask = (result: Result): Promise<Result> =>
    context.secrets.maskResult(addInstructions(result, declared, context));
  const maskFailure = (error: unknown): Promise<Result> => mask(resultOfError(error));
  if ("run" in declared) {
    const run = async (): Promise<Result> => declared.run(context);
    return { expected: declared.interrupted, act: () => run().then(mask, maskFailure) };
  }
  try {
    const plan = await declared.plan(context);
    const expected = await mask(plan.expected);
    if (context.scope.storesWholeFiles) expected.wholeFiles = await storeWholeFiles(plan.files, context);
    const apply = async (): Promise<void> => plan.apply();
    return { files: plan.files, expected, act: () => apply().then(() => expected, maskFailure) };
  } catch (error) {
    return stageFailure(await maskFailure(error));
  }
}

/**
 * Adds the instruction files, such as api/AGENTS.md, of the directories that the call reached, unless the model has
 * them already. A call reaches the files and the directory that it names, and those that its command is known to have
 * changed.
 */
function addInstructions(result: Result, { resources, directory }: DeclaredCall, context: ToolContext): Result {
  const { scope, toldInstructions } = context;
  if (result.outcome !== "completed" || scope.byUser) return result;
  const named = resources.flatMap(({ kind, name }) => (kind === "file" ? name : []));
  if (directory) named.push(directory);
  const found = listNestedInstructions(scope, [...named, ...result.touched.map(({ path }) => path)]);
  return { ...result, instructions: found.filter(({ hash }) => !toldInstructions.includes(hash)) };
}

/** Stages a call that has already failed, so that the journal records its result like any other. */
export function stageFailure(result: Result): StagedEffect {
  return { expected: result, act: async () => result };
}
