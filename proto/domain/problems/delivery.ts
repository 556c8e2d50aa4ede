export const DELIVERY_PROBLEMS = {
  deliveryNeedsGit: "Delivery needs git, and {workspace} in a git repository.",
  noCommitYet: "The repository has no commit to build on.",
  repositoryHasLink: "{path} is a symbolic link, which a delivery does not write through.",
  branchNameInvalid: "{branch} is not a valid name for a branch.",
  branchNameClashes: "git cannot have a branch {branch} beside the branch {other}.",
  branchIsCheckedOut: "The branch {branch} is checked out, and a delivery leaves checkouts as they are.",
  branchIsDefault: "{branch} is the default branch of {remote}, to which Qi never pushes.",
  branchHasMoved: "The branch {branch} moved while its commit was being made.",
  branchHasUnpushedCommits:
    "The branch {branch} has commits that are not the Session's, and that a push would publish.",
  branchWasDeleted:
    "The branch {branch} has been deleted from {remote}, and Qi cannot find its commits in {base}. A push would bring them back.",
  noCommonHistory: "The checkout has no commit in common with the remote's branches.",
  changeNotSeparable:
    "The change to {path} cannot be separated from other work on that file, which is not in the commit that it builds on.",
  changesHoldOtherWork:
    "The Session had git bring other work into the files ({move}), and a commit would hold that work as the Session's.",
  changeInSubmodule: "{path} is in a submodule, whose changes cannot be delivered.",
  changeOutsideWorkspace:
    "{path} has changed where commands could write outside the workspace, and a commit would lack that change.",
  fileNeedsFilter: "{path} needs git's filter {filter}, and a delivery runs no filter.",
  versionNotKept: "Qi no longer has the Session's version of {path}.",
  commitHoldsSecret: "The change to {path} holds a secret, so nothing was committed.",
  noSuchRemote: "The repository has no remote {remote}.",
  remoteProtocolRefused:
    "The remote {remote} needs a helper program. Qi pushes only over HTTP, SSH and git's own protocol, or to a path.",
  remoteIsWritable: "The remote {remote} is at {path}, where a Run can write, and a push would run its hooks.",
  remotePushesElsewhere: "The remote {remote} fetches from {url}, but has the pushurl {pushUrl}.",
  remoteIsEmpty: "The remote {remote} has no branch, so a push would publish all of the repository's commits.",
  remoteFailed: "git failed at the remote {remote}: {cause}",
  forgeUnknown: "The remote {remote}, at {url}, is not known to be on GitHub or Gitea.",
  noGithubToken: "A pull request needs a token for {host}.",
  noGiteaToken: "A pull request needs a token for {host}.",
  forgeFailed: "{host} failed at the pull requests of {repository}. {cause}",
  commitFailsCheck:
    "`{command}` fails on the commit{tests}, which lacks your own uncommitted or unpushed work, so nothing was delivered.",
  deliveryKeepsBreakingOff: "Qi's services kept dying during the delivery.",
  nothingToDeliver: "Session {session} has changed nothing that could be delivered.",
  workIsNotDone: "Run {run} has not completed with its work checked ({status}), so nothing is delivered.",
} as const;
