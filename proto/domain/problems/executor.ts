export const EXECUTOR_PROBLEMS = {
  // The paths that a Run is given. `role` is "workspace", "mount" or "writable path".
  pathMissing: "The {role} {path} does not exist.",
  workspaceMissing: "The workspace {path} does not exist.",
  pathMissingInDeployment:
    "The {role} {path} does not exist in the executor's container, which has only the deployment's workspace.",
  pathNotDirectory: "The {role} {path} is not a directory.",
  pathIsSocket: "The {role} {path} is a socket.",
  pathNotSocket: "{path} is not a Unix socket.",

  // Finding the project's checks. A manifest here is a file such as package.json.
  manifestUnreadable: "{file} must be a file of at most {most} bytes.",
  manifestNotJson: "{file} is not valid JSON in UTF-8: {cause}.",

  // Tasks, worktrees and undo.
  noSuchTask: "Session {session} has no task {task}.",
  worktreeGone: "The worktree {path} is gone.",
  worktreeNeedsMounts:
    "This sandbox cannot show the worktree at the workspace's path, so {path} would lead to your own files, and a check could test the wrong code.",
  recordingAgedOut: "What that Run changed has aged out of the store for undo, so nothing was done.",

  noticeFailed: "The notification failed. {cause}",

  // MCP servers. An item is a server's tool, prompt or resource, and is "bound" once the user has approved it.
  mcpFailed: "The MCP server {server} failed: {cause}",
  mcpNeedsLogin: "The MCP server {server} needs the user to log in.",
  mcpNeedsVariable: "The MCP server {server} needs {variable}.",
  mcpPromptNotBound: "{server} has no bound prompt {prompt}.",
  mcpItemChanged: "{item} has changed since it was bound, so it is blocked.",
} as const;
