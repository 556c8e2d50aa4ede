import { sh, type Turn } from "../../support/model.ts";
import { run, sharedHome } from "../../support/qi.ts";

/** This is the project's own command without npm, which would take most of each test's time. */
export const CHECK = "node --test";
export const JOB = ["--allow", "write,execute", "--verify", CHECK];
export const COMMIT_ALL = sh("git add -A && git commit -qm work");

export const verdict = ({ result }) => (result.verified ? "verified" : (result.reason ?? result.status));

/** Lists the files that each of the check's runs had, leaving out those whose result was known. */
export const runsOf = ({ of, settled }) =>
  of("action.proposed").flatMap(({ check, files = "final" }, index) =>
    check && !settled[index].check?.reused ? files : [],
  );

export const toldTo = ({ model }) => JSON.stringify(model.requests.at(-1).body.messages);

export const work = (workspace, turns: Turn[], flags: string[] = [], options = {}) =>
  run(sharedHome(), workspace, [...turns, "Done."], [...JOB, ...flags], options);
