// The UI messages of the terminal client's composer (its input box, whose unsent text is the draft), status line and
// forms. catalog.ts explains the format.
import type { WordCatalog } from "./catalog.ts";

export const COMPOSER_WORDS = {
  // The composer and the status line.
  placeholder: ["Ask, or give a task.  / commands  @ files  ! shell", "提问或下达任务。  / 命令  @ 文件  ! shell"],
  placeholderBusy: ["Enter steers the Run, Tab queues for afterwards", "Enter 插入指示，Tab 排队稍后执行"],
  ask: ["Ask", "问答"],
  plan: ["Plan", "规划"],
  agent: ["Agent", "执行"],
  local: ["sandbox", "沙箱"],
  docker: ["docker", "docker"],
  host: ["NO SANDBOX", "无沙箱"],
  safeMark: ["--safe", "--safe"],
  worktreeMark: ["worktree", "工作树"],
  tasksMark: ["{0} task{0s}", "{0} 个后台任务"],
  noModel: ["no model", "未设置模型"],
  contextShare: ["{0}% context", "上下文 {0}%"],
  contextTokens: ["{0} context", "上下文 {0}"],
  costUnknown: ["cost unknown", "费用未知"],
  thinking: ["Thinking", "思考中"],
  answering: ["Answering", "回答中"],
  compacting: ["Compacting", "压缩中"],
  retrying: ["Waiting to retry", "等待重试"],
  working: ["Working", "处理中"],
  stopping: ["Stopping", "正在停止"],
  escCancels: ["Esc cancels", "Esc 取消"],
  queued: ["queued: {0}", "已排队：{0}"],
  moreQueued: ["and {0} more queued", "另有 {0} 条排队"],
  draftLines: ["line {0} of {1}", "第 {0} 行，共 {1} 行"],
  images: ["{0} image{0s} attached", "已附 {0} 张图片"],
  quitAgain: ["Press Ctrl+C again to quit", "再按一次 Ctrl+C 退出"],
  tooLong: [
    "That would make the prompt over {0} bytes. Save it in a file, and name that.",
    "提示将超过 {0} 字节。请存为文件，再在提示中指明。",
  ],
  noClipboard: [
    "The clipboard has no image, or none of pngpaste, wl-paste and xclip is installed.",
    "剪贴板中没有图片，或未安装 pngpaste、wl-paste、xclip。",
  ],
  editorFailed: [
    "The editor failed, so the draft is as it was. Set VISUAL or EDITOR.",
    "编辑器运行失败，草稿未变。请设置 VISUAL 或 EDITOR。",
  ],
  searchHistory: ["Earlier prompts", "历史提示"],
  needsYou: ["Qi needs you", "Qi 需要你的处理"],
  worktreeOpen: [
    "Its worktree is still open: qi worktree apply/drop {0}",
    "其工作树尚未处理：qi worktree apply/drop {0}",
  ],
  farewell: ["To go on: qi --session {0}", "继续此会话：qi --session {0}"],

  // Panels.
  chooseHint: ["number or ↑↓ Enter · Esc closes", "数字或 ↑↓ Enter 选择 · Esc 关闭"],
  askHint: ["number or ↑↓ Enter · Esc cancels the Run", "数字或 ↑↓ Enter 选择 · Esc 取消运行"],
  draftHint: ["↑↓ to answer this · typing goes on in your draft", "按 ↑↓ 作答 · 输入的内容仍进入草稿"],
  searchHint: ["type to search · ↑↓ Enter · Esc closes", "输入以搜索 · ↑↓ Enter 选择 · Esc 关闭"],
  fieldHint: ["Enter confirms · Esc goes back", "Enter 确认 · Esc 返回"],
  typeNumber: ["Type a number.", "请输入编号。"],
  noMatch: ["nothing matches", "没有匹配项"],
  shownAbove: ["It is shown in full above.", "完整内容见上方。"],
  current: ["current", "当前"],
  allowed: ["allowed", "允许"],
  asksFirst: ["asks first", "先询问"],
  none: ["none", "无"],
  unknown: ["unknown", "未知"],
  notNow: ["Not now", "暂不"],
} as const satisfies WordCatalog;
