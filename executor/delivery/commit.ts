// The first step of a delivery, which writes the commit. Until a branch has that commit, nothing has changed for
// anyone.
import { refusal } from "../../proto/domain/problems/index.ts";
import { maskText } from "../../proto/domain/secrets.ts";
import { Delivery, type DeliveryFacts } from "../../proto/gen/qi/v1/delivery.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Changes } from "../changes/changes.ts";
import { decodePath } from "../files/tree/encoded-paths.ts";
import type { CallSecrets } from "../secrets/secrets.ts";
import { writeCommitMessage } from "./description.ts";
import type { Destination } from "./destination.ts";
import { checkBranch, readIdentity } from "./local-branch.ts";
import { refuseOutsideChanges } from "./outside-changes.ts";
import { chooseLocalParent, choosePublishedParent, type ParentQuery } from "./parent.ts";
import { isForgeAway, type MergedPullRequest, PullRequests } from "./pull-requests.ts";
import { isRemoteAway, Remote } from "./remote.ts";
import { retryForAWhile } from "./retry.ts";
import type { UserGit } from "./user-git.ts";

/** What each step of a delivery works with. */
export interface DeliveryContext {
  git: UserGit;
  destination: Destination;
  facts: DeliveryFacts;
  changes: Changes;
  secrets: CallSecrets;
  signal: AbortSignal;
}

export async function makeCommit(context: DeliveryContext): Promise<Delivery> {
  const { git, destination, facts, changes, signal } = context;
  const { scope } = git;
  const { branch, remote } = destination;
  if (facts.unpushed.length === 0 && facts.ownCommits.length === 0) return Delivery.create({ branch });
  await checkBranch(git, branch);
  const localTip = await git.findCommit(`refs/heads/${branch}`);
  const start = await findStart(context);
  const query: ParentQuery = { git, branch, localTip, facts, start, findMergedPullRequest: () => askForge(context) };
  const {
    commit: parent,
    recordings,
    baseBranch,
    awaitsMerge,
    squashedTip,
  } = remote
    ? await retryForAWhile(() => choosePublishedParent(query, new Remote(git, remote, signal)), isRemoteAway, signal)
    : await chooseLocalParent(query);

  await refuseOutsideChanges(scope, facts, parent);
  const autoCrlf = (await git.readSetting("core.autocrlf")) || "false";
  const { tree, omitted } = await changes.call(scope, "buildTree", [scope, { recordings, parent, autoCrlf }]);
  const hasChanges = tree !== (await git.ask(["rev-parse", `${parent}^{tree}`]));
  // An earlier commit of the Session's may still lack its push or its pull request.
  if (!hasChanges && !awaitsMerge) return Delivery.create({ branch, omitted });
  const commit = hasChanges ? await writeCommit(context, tree, parent, squashedTip) : parent;
  const { checks = [], snapshot = "" } = facts.evidence ?? {};
  const hasVerifiedFiles =
    checks.length > 0 &&
    (await changes.call(scope, "hasSameFiles", [scope, commit, snapshot, facts.isEvidenceEarlier]));
  return Delivery.create({ branch, commit, tree, hasVerifiedFiles, localTip, baseBranch, omitted });
}

/**
 * Returns the branch and commit that were checked out at the Session's first unpushed change, even if the user has
 * switched since. If they have only added commits to that branch, its tip is used, as the work that the Session's
 * changes stand on may be among them.
 */
async function findStart({ git, facts, changes }: DeliveryContext): Promise<ParentQuery["start"]> {
  const position = await changes.call(git.scope, "findStartingPosition", [git.scope, facts.unpushed]);
  const head = position ? decodePath(position.head) : ((await git.askOrNo(["symbolic-ref", "HEAD"])) ?? "");
  const branch = head.startsWith("refs/heads/") ? head.slice("refs/heads/".length) : "";
  const then = position?.commit ? await git.findCommit(position.commit) : "";
  const now = branch ? await git.findCommit(head) : "";
  const hasOnlyAdded = then !== "" && now !== "" && (await git.isAncestor(then, now));
  return { branch, commit: (hasOnlyAdded ? now : then) || (await git.findCommit("HEAD")) };
}

/** A push needs nothing of the forge, so it goes on if there is no token or no answer. */
async function askForge({ git, destination, facts, signal }: DeliveryContext): Promise<MergedPullRequest | undefined> {
  const forge = destination.remote?.forge;
  const address = facts.pullRequest;
  if (!forge || !address) return undefined;
  try {
    const pullRequests = await PullRequests.connect(git, forge, signal);
    return await retryForAWhile(() => pullRequests.findMerged(address), isForgeAway, signal);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

async function writeCommit(
  context: DeliveryContext,
  tree: string,
  parent: string,
  squashedTip?: string,
): Promise<string> {
  const { git, facts, secrets } = context;
  await refuseSecrets(context, tree, parent);
  const prompt = await secrets.maskForPublishing(facts.newPrompt);
  const input = writeCommitMessage(prompt, git.scope.session?.id ?? "");
  const parents = [parent, squashedTip].flatMap((commit) => (commit ? ["-p", commit] : []));
  return git.ask(["commit-tree", tree, ...parents], { input, variables: await readIdentity(git) });
}

/**
 * A value that the parent already has, such as a test's fake token, is no secret. Being in one of the workspace's files
 * does not excuse a value.
 */
async function refuseSecrets({ git, secrets }: DeliveryContext, tree: string, parent: string): Promise<void> {
  const patch = await git.ask([
    "-c",
    "core.quotePath=false",
    "diff-tree",
    "-p",
    "--text",
    "--unified=0",
    "-M",
    parent,
    tree,
  ]);
  // The NULs of UTF-16 would hide a secret.
  const lines = patch.replaceAll("\0", "").split("\n");
  const added = lines.filter((line) => /^(\+|diff --git )/.test(line)).join("\n");
  const unpublished: string[] = [];
  for (const value of await secrets.findUnpublishable(added)) {
    const inParent = await git.askOrNo(["grep", "--quiet", "--fixed-strings", "-f", "-", parent], {
      input: `${value}\n`,
    });
    if (inParent === undefined) unpublished.push(value);
  }
  const holdsSecret = (part: string): boolean =>
    unpublished.some((value) => part.includes(value)) || maskText(part, git.scope.secrets).count > 0;
  const [heading] =
    added
      .split(/^(?=diff --git )/m)
      .find(holdsSecret)
      ?.split("\n", 1) ?? [];
  if (heading) throw refusal("commitHoldsSecret", { path: heading.replace(/^.* "?b\//, "").replace(/"$/, "") });
}
