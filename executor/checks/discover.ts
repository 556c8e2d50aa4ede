// Chooses a Run's checks. They are chosen once, when it starts, so the model cannot swap them.

import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import type { DescribeRequest } from "../../proto/gen/qi/v1/executor.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { quote } from "../../proto/sys/shell.ts";
import { DEFAULT_CHECK_TIMEOUT_MS, MAX_CHECKS, MAX_TIMEOUT_MS } from "../base/limits.ts";
import { type FoundCheck, inferChecks, readJson } from "./infer.ts";

const PROFILES_FILE = ".qi/qi.verify.json";
/** The schema of PROFILES_FILE. Each "profile" is one named check. */
const Profiles = z.strictObject({
  version: z.literal(1, "must be 1; a later version needs a newer Qi"),
  profiles: z.record(
    z.string().regex(/^[\w.:-]{1,64}$/),
    z.strictObject({
      command: z.string().trim().min(1),
      args: z.array(z.string()).optional(),
      description: z.string().optional(),
      junit: z.string().min(1).optional(),
      workdir: z.string().optional(),
      timeoutMs: z.int().min(1).max(MAX_TIMEOUT_MS).optional(),
    }),
  ),
});

/** Checks that the user gave take precedence over PROFILES_FILE, which takes precedence over inferred ones. */
export function chooseChecks({ workspace, environment, verify, discoverChecks }: DescribeRequest): Check[] {
  const given = verify.map((command, index) => ({
    name: `check${index ? index + 1 : ""}`,
    command,
    source: "--verify",
  }));
  const isDiscovered = given.length === 0 && discoverChecks;
  const found: FoundCheck[] = isDiscovered
    ? (readDeclaredChecks(workspace) ?? inferChecks(workspace, environment.PATH))
    : given;
  if (found.length > MAX_CHECKS) throw new Refusal(`A Run takes at most ${MAX_CHECKS} checks, not ${found.length}.`);
  return found.map((check) => ({
    ...check,
    always: given.length > 0,
    onRequest: false,
    reports: check.reports ?? [],
    timeoutMs: check.timeoutMs ?? DEFAULT_CHECK_TIMEOUT_MS,
    call: { id: "", tool: "verify", arguments: JSON.stringify({ name: check.name }) },
  }));
}

function readDeclaredChecks(workspace: string): FoundCheck[] | undefined {
  if (!existsSync(join(workspace, PROFILES_FILE))) return undefined;
  const parsed = Profiles.safeParse(readJson(workspace, PROFILES_FILE));
  if (!parsed.success) throw new Refusal(`${PROFILES_FILE} is not valid:\n${z.prettifyError(parsed.error)}`);
  return Object.entries(parsed.data.profiles).map(([name, { command, args, workdir = ".", timeoutMs, junit }]) => {
    const line = args ? [command, ...args].map(quote).join(" ") : command;
    return {
      name,
      command: workdir === "." ? line : `cd ${quote(workdir)} || exit; ${line}`,
      source: PROFILES_FILE,
      timeoutMs,
      reports: junit ? [join(workdir, junit)] : [],
    };
  });
}
