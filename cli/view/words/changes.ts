// The UI messages about a Run's changes and about undoing them. catalog.ts explains the format.
import type { WordCatalog } from "./catalog.ts";

export const CHANGE_WORDS = {
  // What a Run changed.
  changedSinceResumed: ["{0} file{0s} changed since the Run resumed: {1}", "恢复运行之后，{0} 个文件有改动：{1}"],
  changed: ["{0} file{0s} changed: {1}", "{0} 个文件有改动：{1}"],
  changesUnknown: ["Changed files are not known: {0}", "无法得知改动了哪些文件：{0}"],
  unsaved: ["Changed, and not kept for undo: {0}", "有改动，但未保留原件，无法撤销：{0}"],
  added: ["new", "新增"],
  modified: ["changed", "修改"],
  deleted: ["deleted", "删除"],
  andMore: ["and {0} more", "另有 {0} 项"],
  ignoredLost: ["Ignored files that were there before: {0}", "原有的被忽略文件：{0}"],
  ignoredNew: ["New ignored files: {0}", "新增的被忽略文件：{0}"],
  ignoredFiles: ["Ignored files: {0}", "被忽略的文件：{0}"],
  generatedFiles: ["Build output and dependencies: {0}", "构建产物与依赖：{0}"],
  refs: ["Git: {0}", "Git：{0}"],
  wasAdded: ["added", "新增"],
  toAdd: ["to add", "待新增"],
  toChange: ["to change", "待修改"],
  toRemove: ["to remove", "待删除"],
  toRestore: ["to restore", "待还原"],
  counted: ["{0} {1}", "{1} {0} 个"],
  branch: ["branch {0}", "分支 {0}"],
  tag: ["tag {0}", "标签 {0}"],
  stash: ["the stash", "stash"],
  stashLeft: [
    "The stash may now hold uncommitted work of yours. To see: git stash show --include-untracked",
    "stash 中可能有你未提交的改动。查看：git stash show --include-untracked",
  ],
  refAt: ["{0} ({1}, at {2})", "{0}（{1}，位于 {2}）"],
  headSwitched: ["HEAD switched from {0} to {1}", "HEAD 已从 {0} 切换到 {1}"],
  headToSwitch: ["HEAD to switch from {0} to {1}", "HEAD 将从 {0} 切换到 {1}"],
  inRepository: ["in {0}: {1}", "在 {0} 中：{1}"],
  agedOut: [
    "The store for undo is full, so {0} Run{0s}, the oldest, left it and can no longer be undone. To keep more, raise max_gb under [undo] in config.toml.",
    "撤销存储已满，最早的 {0} 次运行已被移出，无法再撤销。如需保留更多，请调高 config.toml 中 [undo] 下的 max_gb。",
  ],
  undoHint: ["/undo reverses that.", "/undo 可撤销。"],

  // What a diff says of a file, beside its lines.
  "file.empty": ["empty", "空文件"],
  "file.binary": ["binary", "二进制"],
  "file.tooLarge": ["too large to show", "过大，无法显示"],
  "file.withheld": ["not shown, as it may hold secrets", "可能含有机密，不予显示"],
  "file.directory": ["directory", "目录"],
  "file.link": ["symbolic link", "符号链接"],
  "file.toLink": ["now a symbolic link", "变为符号链接"],
  "file.fromLink": ["was a symbolic link", "原为符号链接"],
  "file.executable": ["executable", "可执行"],
  "file.mode": ["mode {0} → {1}", "权限 {0} → {1}"],
  "file.lineEndings": ["line endings {0} → {1}", "换行符 {0} → {1}"],
  "file.renamed": ["was {0}", "原名 {0}"],
  noNewline: ["no newline", "无换行符"],

  // Undo and redo.
  undoRun: ["Undo Run {0}?", "撤销运行 {0}？"],
  redoRun: ["Redo Run {0}?", "重做运行 {0}？"],
  undone: ["↶ Run {0} is undone. /redo brings it back.", "↶ 已撤销运行 {0}。/redo 可恢复。"],
  redone: ["↷ Run {0} is redone.", "↷ 已重做运行 {0}。"],
  remove: ["remove", "删除"],
  restore: ["restore", "还原"],
  conflict: ["conflict", "冲突"],
  nothingToChange: ["No file is left to change.", "没有需要改动的文件。"],
  repositoryState: ["the repository's index and other state", "仓库的索引及其他状态"],
  notRestored: ["not restored", "无法还原"],
  outsideEffects: [
    "anything outside the workspace and its repository, such as network requests",
    "工作区及其仓库之外的内容，例如已发出的请求",
  ],
  uncertain: [
    "Qi could not see who changed these files while a command ran: {0}. The versions that this replaces are kept, and {1} brings them back.",
    "命令运行期间，Qi 无法得知是谁改动了这些文件：{0}。被替换的版本会保留，{1} 可将其恢复。",
  ],
  goAhead: ["Go ahead", "执行"],
  keepConflicts: ["Go ahead, and keep the conflicts as they are", "执行，冲突文件保持原样"],
  overwrite: ["Go ahead, and overwrite them", "执行并覆盖冲突文件"],
  overwriteChoice: ["the choice to overwrite", "覆盖选项"],
  kept: ["Kept as they are: {0}", "保持原样：{0}"],

  // Git state that blocks part of an undo.
  "obstacle.switched": [
    "HEAD is on {0} now, and these changes belong to {1}, so they stay. Switch back with {2}, or use {3} for the files.",
    "HEAD 现在位于 {0}，而这些改动属于 {1}，因此保持不变。请用 {2} 切换回去，或使用 {3} 处理文件。",
  ],
  "obstacle.switchedForced": [
    "HEAD is on {0} now, and these changes belong to {1}. Only the files go back, and HEAD stays where it is.",
    "HEAD 现在位于 {0}，而这些改动属于 {1}。只有文件会还原，HEAD 保持不变。",
  ],
  "obstacle.committed": [
    "{0} has new commits, up to {1}, and the files that were committed since stay. To take them back, use git revert or {2}.",
    "{0} 上有了新的提交（直到 {1}），此后已提交的文件保持不变。如需收回，请使用 git revert 或 {2}。",
  ],
  "obstacle.committedForced": [
    "{0} has new commits, up to {1}. Only the files go back, and those commits stay.",
    "{0} 上有了新的提交（直到 {1}）。只有文件会还原，这些提交保持不变。",
  ],
  "obstacle.moved": [
    "{0} was moved since, so it stays where you put it, even with {1}.",
    "{0} 此后被移动过，因此留在你放置的位置，即使使用 {1} 也不会改变。",
  ],
  "obstacle.deleted": [
    "{0} was deleted since, so it stays deleted, even with {1}.",
    "{0} 此后已被删除，即使使用 {1} 也不会恢复。",
  ],
  "obstacle.original": [
    "Before the Run it was at {0}. To get that back: git branch NAME {0}",
    "运行之前它位于 {0}。如需找回：git branch NAME {0}",
  ],
  "obstacle.pruned": [
    "git no longer has the commit {1}, where {0} was, so the refs and the index stay as they are. Fetch that commit from another clone, and try again.",
    "git 中已没有 {0} 原先所在的提交 {1}，因此引用和索引保持不变。请从其他克隆获取该提交后重试。",
  ],
  "obstacle.changed": [
    "{0} was changed since, so it stays as it is. Look at it, and correct it yourself if it needs that.",
    "{0} 此后被改动过，因此保持原样。请自行查看，必要时手动更正。",
  ],

  // Rewind.
  pickRewind: ["Rewind to before which prompt?", "回退到哪条提示之前？"],
  rewindRun: ["Take files and conversation back to before Run {0}?", "将文件和对话回退到运行 {0} 之前？"],
  rewindHere: ["Rewind to before it", "回退到它之前"],
  nothingToRewind: ["The conversation has no prompt to go back to.", "对话中没有可回退的提示。"],
  rewound: [
    "↶ Rewound to before Run {0}. The model no longer sees that Run or any after it.",
    "↶ 已回退到运行 {0} 之前。模型不再看到该次及其后的运行。",
  ],
  rewindReversed: [
    "↷ The rewind is reversed. The model sees the conversation as it was before that.",
    "↷ 已取消回退。模型看到的对话恢复为回退之前的样子。",
  ],
  conversationEnds: ["The conversation now ends with Run {0}: {1}", "对话现在止于运行 {0}：{1}"],
  conversationEmpty: ["The conversation is now empty.", "对话现在是空的。"],
  redoRewind: ["/redo reverses the rewind, until you send another prompt.", "发送新的提示之前，/redo 可取消回退。"],
  rewoundMark: ["rewound", "已回退"],
  runWasRewound: ["This Run was rewound, so the model no longer sees it.", "此次运行已被回退，模型不再看到它。"],

  // Applying a worktree.
  fetched: [
    "Commits made in the worktree, kept under refs of their own: {0}",
    "工作树中的提交，保存在单独的引用下：{0}",
  ],
  fetchedHint: ["No branch of yours moves. To look at them: {0}", "你的分支不会移动。查看方法：{0}"],
} as const satisfies WordCatalog;
