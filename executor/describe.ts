import { statSync } from "node:fs";
import type { DescribeRequest, Description } from "../proto/gen/qi/v1/executor.ts";
import { Refusal } from "../proto/runtime/errors.ts";
import { checkApart } from "../proto/runtime/paths.ts";
import { chooseChecks } from "./checks.ts";
import { toolSpecs } from "./prepare.ts";
import { probe } from "./sandbox/sandboxes.ts";

/** What a new Run has to work with. Refuses one that could not work, before any model is paid. */
export async function describe(home: string, request: DescribeRequest): Promise<Description> {
  const { workspace, environment, sandbox } = request;
  if (!statSync(workspace, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal(`The workspace ${workspace} is not a directory.`);
  }
  checkApart(home, workspace);
  const checks = chooseChecks(request);
  if (sandbox !== "no_kind") await probe(home, sandbox, workspace, environment);
  return { tools: toolSpecs(), checks, platform: process.platform };
}
