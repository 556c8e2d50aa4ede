// The user-facing messages for the problem codes of a delivery. words.ts explains the templates.
import type { DELIVERY_PROBLEMS } from "../../../proto/domain/problems/delivery.ts";
import type { ProblemWords } from "./words.ts";

export const DELIVERY_WORDS: Record<keyof typeof DELIVERY_PROBLEMS, ProblemWords> = {
  deliveryNeedsGit: {
    en: "{message} Leave out --branch, --push and --pr.",
    zh: "交付需要 git，且 {workspace} 必须在 git 仓库中。请去掉 --branch、--push 和 --pr。",
  },
  noCommitYet: { en: "{message} Make a first commit.", zh: "仓库里还没有提交。请先做第一次提交。" },
  repositoryHasLink: {
    en: "{message} Look at where it leads, and replace it with a directory.",
    zh: "{path} 是符号链接，交付不会经由它写入。请查看它的指向，并把它换成目录。",
  },
  branchNameInvalid: {
    en: "{message} Name another with --branch.",
    zh: "{branch} 不是有效的分支名。请用 --branch 另取一个。",
  },
  branchNameClashes: {
    en: "{message} Name another with --branch.",
    zh: "git 不能同时有分支 {branch} 和 {other}。请用 --branch 另取一个。",
  },
  branchIsCheckedOut: {
    en: "{message} Name another with --branch, or switch away from it.",
    zh: "分支 {branch} 已被检出，而交付不改动检出内容。请用 --branch 另取一个，或切换到别的分支。",
  },
  branchIsDefault: {
    en: "{message} Name another with --branch.",
    zh: "{branch} 是 {remote} 的默认分支，Qi 从不向它推送。请用 --branch 另取一个。",
  },
  branchHasMoved: { zh: "生成提交期间，分支 {branch} 被移动了。" },
  branchHasUnpushedCommits: {
    en: "{message} Push them yourself, or name another branch with --branch.",
    zh: "分支 {branch} 上有不属于本会话的提交，推送会把它们公开。请自行推送，或用 --branch 另取一个分支。",
  },
  branchWasDeleted: {
    en: "{message} To deliver only the newer changes, pull {base}, type `git branch -D {branch}`, and deliver again. To deliver all of the Session's work, name another branch with --branch.",
    zh: "分支 {branch} 已从 {remote} 删除，而 Qi 在 {base} 中找不到它的提交。推送会把这些提交带回来。若只交付较新的改动，请先拉取 {base}，再输入 `git branch -D {branch}` 后再交付一次。若要交付本会话的全部工作，请用 --branch 另取一个分支。",
  },
  noCommonHistory: {
    en: "{message} Push your own branch first. In a shallow clone: git fetch --unshallow",
    zh: "当前检出与远程分支没有共同的提交。请先推送你自己的分支。若是浅克隆：git fetch --unshallow",
  },
  changeNotSeparable: {
    en: "{message} Commit that work, and push it if this is to be pushed. Then deliver again. If the branch exists already, name a new one with --branch, and repeat any --push or --pr.",
    zh: "对 {path} 的改动无法与该文件上的其他工作分开，而那些工作不在所依据的提交中。请先提交（如需推送也请推送）那些工作，再交付一次。如果分支已经存在，请用 --branch 另起一个，并再次加上原来的 --push 或 --pr。",
  },
  changesHoldOtherWork: {
    en: "{message} Commit these changes yourself.",
    zh: "本会话让 git 把其他工作带进了文件（{move}），提交会把那些工作算作本会话的。请自行提交这些改动。",
  },
  changeOutsideWorkspace: {
    en: "{message} Commit the work yourself, or run Qi in {top}.",
    zh: "{path} 位于工作区之外、命令可写的目录中，且已改动，提交不会包含它。请自行提交，或在 {top} 运行 Qi。",
  },
  changeInSubmodule: {
    en: "{message} Commit them yourself, or run Qi in the submodule.",
    zh: "{path} 在子模块中，其改动无法交付。请自行提交，或在子模块里运行 Qi。",
  },
  fileNeedsFilter: {
    en: "{message} Commit these changes yourself.",
    zh: "{path} 需要 git 过滤器 {filter}，而交付不运行任何过滤器。请自行提交这些改动。",
  },
  versionNotKept: {
    en: "{message} Commit these changes yourself.",
    zh: "Qi 已没有本会话的 {path} 版本。请自行提交这些改动。",
  },
  commitHoldsSecret: {
    en: "{message} Have a Run take it out, or commit these changes yourself.",
    zh: "对 {path} 的改动含有密钥，因此没有提交。请让一次运行把它去掉，或自行提交这些改动。",
  },
  noSuchRemote: {
    en: "{message} Add it with git remote add, or name another with --remote.",
    zh: "仓库没有名为 {remote} 的远程。请用 git remote add 添加，或用 --remote 指定另一个。",
  },
  remoteProtocolRefused: {
    en: "{message} Name another with --remote.",
    zh: "远程 {remote} 需要辅助程序。Qi 只通过 HTTP、SSH、git 协议或本地路径推送。请用 --remote 指定另一个。",
  },
  remotePushesElsewhere: {
    en: "{message} Add a remote whose url is the one to push to, and name it with --remote.",
    zh: "远程 {remote} 从 {url} 获取，但它的 pushurl 是 {pushUrl}。请添加一个 url 就是推送目标的远程，并用 --remote 指定它。",
  },
  remoteIsWritable: {
    en: "{message} Move it, or name another with --remote.",
    zh: "远程 {remote} 位于 {path}，运行可以写入那里，而推送会执行它的钩子。请移走它，或用 --remote 指定另一个。",
  },
  remoteIsEmpty: {
    en: "{message} Push your own branch first.",
    zh: "远程 {remote} 没有任何分支，推送会公开仓库的全部提交。请先推送你自己的分支。",
  },
  remoteFailed: {
    en: "{message} Qi uses your global credential helper, your SSH agent, or the token for a pull request.",
    zh: "git 访问远程 {remote} 失败：{cause} Qi 使用你的全局凭据助手、SSH agent 或拉取请求所用的令牌。",
  },
  forgeUnknown: {
    en: "{message} Set GH_HOST or GITEA_SERVER_URL to its site, or use --push in place of --pr.",
    zh: "无法确认远程 {remote}（{url}）在 GitHub 或 Gitea 上。请把 GH_HOST 或 GITEA_SERVER_URL 设为它的站点，或用 --push 代替 --pr。",
  },
  noGithubToken: {
    en: "{message} Export GITHUB_TOKEN, or log in with gh auth login.",
    zh: "创建拉取请求需要 {host} 的令牌。请导出 GITHUB_TOKEN，或用 gh auth login 登录。",
  },
  noGiteaToken: { en: "{message} Export GITEA_TOKEN.", zh: "创建拉取请求需要 {host} 的令牌。请导出 GITEA_TOKEN。" },
  forgeFailed: {
    en: "{message} The token must be allowed to write to that repository and its pull requests.",
    zh: "{host} 处理 {repository} 的拉取请求时失败。{cause} 令牌必须有权写入该仓库及其拉取请求。",
  },
  commitFailsCheck: {
    en: "{message} Commit and push what it needs, pull if the remote already has that, or have a Run make it stand alone.",
    zh: "`{command}` 在该提交上失败{tests}，提交里没有你未提交或未推送的工作，因此没有交付。请提交并推送它所依赖的内容；若远程已有这些内容，请先拉取；或让一次运行消除这种依赖。",
  },
  deliveryKeepsBreakingOff: { zh: "交付期间 Qi 的服务反复崩溃。" },
  nothingToDeliver: { zh: "会话 {session} 没有可交付的改动。" },
  workIsNotDone: {
    en: "{message} To go on with it: qi resume {session}",
    zh: "运行 {run} 没有在通过检查后完成（{status}），因此不交付。继续它：qi resume {session}",
  },
};
