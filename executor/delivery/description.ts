// Writes a commit's message and a pull request's description. In the description, all that a model or a repository
// could have written is formatted as Markdown code, so it can add no heading, link, mention or evidence of its own.
import { listSome } from "../../proto/domain/list-some.ts";
import type { CheckSummary, TestNames } from "../../proto/gen/qi/v1/checks.ts";
import type { Delivery, DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";

/** A description that starts with this is rewritten by Qi at each later commit. */
export const DESCRIPTION_MARK = "<!-- Qi renews this description with each commit, unless you remove this line. -->";

const MAX_SUBJECT_CHARS = 72;
/** GitHub takes a description of 65,536 characters. */
const MAX_BLOCK_CHARS = 15_000;
const MAX_EVIDENCE_LINES = 60;
const MAX_CODE_CHARS = 200;
const MAX_NAMED_TESTS = 10;
const LISTS = [
  ["proving", "Fail without this change"],
  ["fixed", "Fixed"],
  ["alreadyFailing", "Failed before, and still fail"],
  ["removed", "Removed, skipped or renamed"],
] as const;

export function writeSubject(prompt: string): string {
  const [firstLine = ""] = prompt.trim().split("\n");
  const characters = [...firstLine.replace(/[\s\p{Cc}]+/gu, " ").trim()];
  const isTooLong = characters.length > MAX_SUBJECT_CHARS;
  return isTooLong ? `${characters.slice(0, MAX_SUBJECT_CHARS - 1).join("")}…` : characters.join("") || "Changes by Qi";
}

/** It has none of the model's words, since a forge acts on some words in a commit, such as "closes #1". */
export function writeCommitMessage(prompt: string, session: string): string {
  return `${writeSubject(prompt)}\n\nQi-Session: ${session}\n`;
}

/** `directory` is the workspace's path in the repository, and is empty at its top. */
export function writeDescription(delivery: Delivery, facts: DeliveryFacts, directory: string): string {
  const sections = [
    DESCRIPTION_MARK,
    "## Evidence",
    ...describeEvidence(delivery, facts, directory),
    "## Task",
    toCodeBlock(facts.prompts.join("\n\n")),
    "## The model's answer",
    toCodeBlock(facts.evidence?.answer ?? ""),
  ];
  return `${sections.join("\n\n")}\n`;
}

function describeEvidence(
  { commit, tree, omitted }: Delivery,
  { evidence, commitChecks }: DeliveryFacts,
  directory: string,
): string[] {
  const checks = evidence?.checks ?? [];
  const place = `commit ${commit}, whose tree is ${toCode(tree)}`;
  const paragraphs: string[] = [];
  if (checks.length === 0) {
    paragraphs.push(`**Not verified.** No check ran on ${place}.`);
  } else if (commitChecks.length === 0) {
    paragraphs.push(`**Verified.** Qi ran these checks itself, on the files of ${place}.`, listChecks(checks));
  } else {
    paragraphs.push(`**Verified.** Qi ran these checks itself, on the files of ${place}.`, listChecks(commitChecks));
    paragraphs.push("Before that, in the workspace, which had other files than this commit:", listChecks(checks));
  }
  if (checks.length > 0 && directory)
    paragraphs.push(`They ran in ${toCode(directory)}, with the files outside that directory as they were on disk.`);
  if (omitted.length > 0) paragraphs.push("Some changed files are left out, as sensitive or build output.");
  return paragraphs;
}

function listChecks(checks: readonly CheckSummary[]): string {
  return checks.flatMap(describeCheck).slice(0, MAX_EVIDENCE_LINES).join("\n");
}

function describeCheck({ command, passed, tests, findings, failsWithoutChange }: CheckSummary): string[] {
  const verdict = passed ? "passed" : "failed only tests that failed before";
  const counts = tests
    ? `${tests.passed} passed, ${tests.failed} failed, ${tests.skipped} skipped`
    : "only its exit code is known";
  const details = LISTS.flatMap(([list, label]) =>
    findings?.[list]?.count ? `${label}: ${listTests(findings[list])}` : [],
  );
  if (findings && !findings.proving?.count)
    details.unshift(
      failsWithoutChange ? "It fails without this change" : "No test is known to fail without this change",
    );
  return [`- ${toCode(command)} ${verdict}: ${counts}`, ...details.map((detail) => `  - ${detail}`)];
}

function listTests({ names, count }: TestNames): string {
  return listSome(names.map(toCode), MAX_NAMED_TESTS, count);
}

function toCode(text: string): string {
  const line =
    text
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim()
      .slice(0, MAX_CODE_CHARS)
      .toWellFormed() || "…";
  const fence = makeFence(line, 1);
  return line.includes("`") ? `${fence} ${line} ${fence}` : fence + line + fence;
}

function toCodeBlock(text: string): string {
  const shown = text.length > MAX_BLOCK_CHARS ? `${text.slice(0, MAX_BLOCK_CHARS).toWellFormed()}\n…` : text;
  // Some renderers give up on a very long fence, so the text gets no long run of backticks.
  const safe = shown.replaceAll("\0", "").replace(/`{8,}/g, "`".repeat(8));
  const fence = makeFence(safe, 3);
  return `${fence}text\n${safe.trim()}\n${fence}`;
}

/** Returns more backticks than the text has in a row, so that nothing in it can end the code. */
function makeFence(text: string, least: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return "`".repeat(Math.max(longest + 1, least));
}
