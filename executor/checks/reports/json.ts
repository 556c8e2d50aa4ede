// Reads a report in the form of Jest's --json, which Vitest and the programs in hooks.ts write too.
import * as z from "zod";
import type { TestCase } from "../../base/test-case.ts";
import { UnreadableReport } from "./report.ts";

const Report = z.object({
  testResults: z.array(
    z.object({
      name: z.string().default(""),
      status: z.string().optional(),
      message: z.string().optional(),
      assertionResults: z
        .array(
          z.object({
            ancestorTitles: z.array(z.string()).default([]),
            title: z.string(),
            status: z.string(),
            failureMessages: z.array(z.string()).nullish(),
          }),
        )
        .default([]),
    }),
  ),
});

export function readJsonReport(text: string): TestCase[] {
  return parse(text).testResults.flatMap((file) => {
    const tests = file.assertionResults.map(
      ({ ancestorTitles, title, status, failureMessages }): TestCase => ({
        name: [...ancestorTitles, title].filter(Boolean).join(" > "),
        status: status === "passed" || status === "failed" ? status : "skipped",
        message: failureMessages?.join("\n") || undefined,
      }),
    );
    const failsByItself = file.status === "failed" && !tests.some(({ status }) => status === "failed");
    if (!failsByItself) return tests;
    // These are the names of Mocha's and unittest's steps that come after their tests have run.
    const prefixOfUnloaded = tests.length > 0 || /"after \w+" hook|^tearDown/.test(file.name) ? undefined : "";
    return [...tests, { name: file.name, status: "failed", message: file.message, isSuite: true, prefixOfUnloaded }];
  });
}

function parse(text: string): z.infer<typeof Report> {
  try {
    return text ? Report.parse(JSON.parse(text)) : { testResults: [] };
  } catch {
    throw new UnreadableReport("the runner's JSON report is not valid");
  }
}
