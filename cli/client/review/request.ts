// A review is an ordinary Run that can only read, and whose answer must fit the schema of findings.
import { Extensions } from "../../../proto/gen/qi/v1/extensions.ts";
import { Asks } from "../../../proto/gen/qi/v1/types.ts";
import type { Settings } from "../../settings/settings.ts";
import type { RunTrigger } from "../run-stream.ts";
import { SEVERITIES } from "./findings.ts";

const READING_TOOLS = ["read", "grep", "find", "git"];

const FINDINGS_SCHEMA: string = JSON.stringify({
  title: "Review",
  type: "object",
  required: ["findings"],
  properties: {
    findings: {
      type: "array",
      items: {
        type: "object",
        required: ["file", "line", "severity", "title", "explanation"],
        properties: {
          file: { type: "string", description: "Relative to the workspace" },
          line: { type: "integer", description: "In the file as it is now, from 1" },
          severity: { enum: SEVERITIES },
          title: { type: "string" },
          explanation: { type: "string" },
        },
      },
    },
  },
});

const STANDARD = `Read the code around each change, and what calls it. Report only defects that the changes bring in and that their author would mend: wrong behaviour, lost data, security holes, broken callers. Leave out matters of taste. Say when each goes wrong, and why. Severity is high if it must be mended before a merge, medium if it should be, and low otherwise. For a deleted file, point at the code that still needs it. No findings is a good answer for sound changes.`;

export interface ReviewSubject {
  /** The ref as the user named it. */
  base: string | undefined;
  /** What the working files are compared with. It is empty in a repository with no commit. */
  commit: string;
  focus: string;
}

/** The prompt's first line says what is reviewed, and becomes the title. */
export function buildReviewRequest({ base, commit, focus }: ReviewSubject): RunTrigger {
  const subject = base === undefined ? "the uncommitted changes" : `this branch against ${base}`;
  const heading = [`Review ${subject}`, focus.replace(/\s+/g, " ").trim()].filter(Boolean).join(": ");
  const diff = commit ? `diff with the ref ${commit} shows the changes to tracked files, ` : "";
  const where = `With the git tool, ${diff}diff_staged shows what is staged, and status lists the untracked files, which are new and are part of the review. So are changes in a submodule, which its path shows.`;
  return { prompt: `${heading}\n\n${where}\n${STANDARD}`, outputSchema: FINDINGS_SCHEMA };
}

export function isReview(run: { outputSchema?: string } | undefined): boolean {
  return run?.outputSchema === FINDINGS_SCHEMA;
}

/** The mode and the list of tools each forbid every effect, whatever is granted. */
export function restrictToReview(settings: Settings): Settings {
  const { policy, extensions } = settings;
  return {
    ...settings,
    mode: "ask",
    tools: [{ names: READING_TOOLS }],
    asks: Asks.create(),
    verify: [],
    policy: policy && { ...policy, reveal: [] },
    // `codeact` would let the model write programs that call tools.
    extensions: Extensions.create({ ...extensions, servers: [], codeact: false }),
    worktree: false,
    commit: false,
    push: false,
    pullRequest: false,
  };
}
