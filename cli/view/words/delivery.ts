// The UI messages for deliveries and the inbox. catalog.ts explains the format.
import type { WordCatalog } from "./catalog.ts";

export const DELIVERY_WORDS = {
  "delivery.nothing": ["There is no change to deliver.", "没有可交付的改动。"],
  "delivery.committed": ["Commit {0} is on the branch {1}.", "提交 {0} 已在分支 {1} 上。"],
  "delivery.pushed": ["Commit {0} is on the branch {1}, pushed to {2}.", "提交 {0} 已在分支 {1} 上，并已推送到 {2}。"],
  "delivery.omitted": [
    "Left out of the commit, as sensitive or build output: {0}",
    "因敏感或属于构建产物而未提交：{0}",
  ],
  "delivery.pullRequest": ["Pull request: {0}", "拉取请求：{0}"],
  "delivery.step": ["deliver", "交付"],
  // The values of these four are the branch, the remote and the forge's host.
  "delivery.step.commit": ["make the commit", "生成提交"],
  "delivery.step.branch": ["put it on {0}", "放到分支 {0}"],
  "delivery.step.push": ["push it to {1}", "推送到 {1}"],
  "delivery.step.pull_request": ["open a pull request on {2}", "在 {2} 上创建拉取请求"],
  "delivery.hint.commit": [
    "The work is intact. /resume tries again, and /commit BRANCH commits to another branch.",
    "工作完好无损。/resume 可重试，/commit 分支名 可提交到另一个分支。",
  ],
  "delivery.hint.pr": [
    "The work is intact. /resume tries again, and /pr BRANCH takes another branch.",
    "工作完好无损。/resume 可重试，/pr 分支名 可改用另一个分支。",
  ],
  "delivery.usage": [
    "Give one branch's name or none, and perhaps --push or --remote NAME. Qi writes the commit's message.",
    "请给出一个分支名（或不给），可加 --push 或 --remote 名称。提交说明由 Qi 撰写。",
  ],
  "delivery.notWhileSafe": [
    "Nothing is delivered under --safe. /permissions lifts it.",
    "--safe 下不会交付任何内容。可用 /permissions 解除。",
  ],

  "inbox.mention": ["Inbox: {0}. /inbox lists them.", "收件箱：{0}。/inbox 可查看。"],
  "inbox.needing": ["{0} waiting for you", "{0} 项等你处理"],
  "inbox.unread": ["{0} new", "{0} 项新结果"],
  "inbox.markNeedsYou": ["needs you", "需要你"],
  "inbox.markNew": ["new", "新"],
  "inbox.openElsewhere": ["It is in {0}. To open it: qi --session {1}", "它位于 {0}。打开它：qi --session {1}"],
  "inbox.next": ["To go on: {0}", "下一步：{0}"],

  // How a Session stands, in a list.
  "standing.asksQuestion": ["waits for an answer", "等待回答"],
  "standing.asksApproval": ["waits for an approval", "等待批准"],
  "standing.running": ["running", "运行中"],
  "standing.waiting": ["waiting", "等待中"],
  "standing.failed": ["failed", "失败"],
  "standing.cancelled": ["cancelled", "已取消"],
  "standing.parked": ["parked", "已搁置"],
  "standing.indeterminate": ["parked: an effect's outcome is unknown", "已搁置：有操作结果未知"],
  "standing.unverified": ["parked: the check fails", "已搁置：检查未通过"],
  "standing.review": ["parked: needs your review", "已搁置：等你审阅"],
  "standing.denied": ["parked: needs a grant", "已搁置：需要授权"],
  "standing.question": ["parked: has a question", "已搁置：有问题要问"],
  "standing.budget": ["parked: its budget is spent", "已搁置：预算用尽"],
  "standing.stagnation": ["parked: is stuck", "已搁置：陷入停滞"],
  "standing.credentials": ["parked: needs its key", "已搁置：需要密钥"],
  "standing.paused": ["paused", "已暂停"],
  "standing.delivery": ["parked: not delivered", "已搁置：未能交付"],
  "standing.completed": ["completed", "已完成"],
  "standing.verified": ["verified", "已验证"],
  "standing.unchecked": ["changed, not checked", "有改动，未检查"],
  "standing.outdated": ["needs a new check", "需要重新检查"],
  "standing.undone": ["undone", "已撤销"],
  "standing.inWorktree": ["worktree not applied", "工作树未应用"],
  "standing.onBranch": ["on {0}", "在分支 {0}"],
  "standing.pushed": ["pushed to {0}", "已推送到 {0}"],
  "standing.pullRequest": ["pull request", "拉取请求"],
} as const satisfies WordCatalog;
