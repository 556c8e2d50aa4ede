// Finds whether a workspace has anything to review. The model reads the changes themselves, through its tools.
import { relative } from "node:path";
import type { ReviewTarget, ReviewTargetRequest } from "../../../proto/gen/qi/v1/executor.ts";
import { required } from "../../../proto/sys/errors.ts";
import { GitReader } from "./reader.ts";
import { findProjectRepository, locateRepository, makeSourceLocator } from "./repository.ts";
import { listChangedSubmodules, NOT_INTO_SUBMODULES } from "./submodules.ts";

export async function findReviewTarget(home: string, request: ReviewTargetRequest): Promise<ReviewTarget> {
  const scope = required(request.scope, "scope");
  const found = findProjectRepository(home, scope);
  if (!found) return { kind: "no_repository", commit: "" };
  const reader = new GitReader(home, scope, locateRepository(found, makeSourceLocator(scope, found)));
  const ask = async (...args: string[]): Promise<string | undefined> => (await reader.run(args))?.toString().trim();
  const findCommit = (name: string): Promise<string | undefined> =>
    ask("rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`);

  const head = (await findCommit("HEAD")) ?? "";
  const other = request.base === undefined ? head : await findCommit(request.base);
  if (other === undefined) return { kind: "no_such_ref", commit: "" };
  const commit = other === head ? head : await ask("merge-base", other, head);
  if (commit === undefined) return { kind: "no_merge_base", commit: "" };

  const here = ["--", `:(literal)${relative(found.top, scope.origin) || "."}`];
  const uncommitted = await ask("--no-optional-locks", "status", "--porcelain", NOT_INTO_SUBMODULES, ...here);
  const committed = commit === head ? "" : await ask("diff-tree", "-r", "--name-only", commit, head, ...here);
  // If git has failed, the model's own tool will say why.
  const isClean =
    uncommitted === "" && committed === "" && (await listChangedSubmodules(home, scope, scope.origin)).length === 0;
  return { kind: isClean ? "nothing" : "changes", commit };
}
