// Recognises a run of tests in the output of a shell command. Unlike a check, the command is not asked for reports, so
// only the runners that print each test are recognised. The result is shown to people, and is no evidence.
import type { TestDigest } from "../../proto/gen/qi/v1/checks.ts";
import { tryJob } from "../base/jobs/run.ts";
import { MAX_SHELL_TEST_BYTES } from "../base/limits.ts";
import type { CommandContext } from "../process/context.ts";
import { READ_PRINTED_TESTS } from "./reports/printed.ts";
import { summariseTests } from "./test-summary.ts";

/** A program such as `tail` or `grep` drops some of the tests, which would make the counts wrong. */
const PIPE_INTO_FILTER = /(?<!\|)\|(?!\||&?\s*(?:tee|cat)\b)/;

export class ShellTestReader {
  /** It is undefined if the output is not, or no longer, whole. */
  #chunks: Buffer[] | undefined;
  #bytes = 0;

  constructor(commandLine: string) {
    this.#chunks = PIPE_INTO_FILTER.test(commandLine) ? undefined : [];
  }

  addOutput(chunk: Buffer): void {
    this.#bytes += chunk.length;
    if (this.#bytes > MAX_SHELL_TEST_BYTES) this.#chunks = undefined;
    this.#chunks?.push(Buffer.from(chunk));
  }

  /** Returns undefined if the output names no tests. */
  async finish({ scope, secrets }: Pick<CommandContext, "scope" | "secrets">): Promise<TestDigest | undefined> {
    if (!this.#chunks) return undefined;
    const found = await tryJob(READ_PRINTED_TESTS, { output: Buffer.concat(this.#chunks) }, this.#bytes);
    if (!found?.tests.length) return undefined;
    // Masking comes first, because a secret that has been cut short would not be recognised.
    return summariseTests(await secrets.maskData(found.tests), scope.origin);
  }
}
