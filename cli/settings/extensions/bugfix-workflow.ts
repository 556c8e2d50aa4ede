/** The built-in `bugfix` workflow, in the same TOML format as a user's own. workflows.ts reads that format. */
export const BUGFIX = `version = 1
description = "Reproduce a bug, fix it, verify the fix and review it"
max_nodes = 20

[[nodes]]
id = "reproduce"
prompt = """
Show the bug before you fix it: run a test that fails because of it, or else the smallest command that shows it. \\
Write that test if there is none. Change no other code. Say what you saw."""
choices = { reproduced = "fix", cannot = "stop" }

[[nodes]]
id = "fix"
prompt = """
Find the cause, and fix it with the smallest change that is right. If a check or a review has objected, \\
deal with that. Do not weaken a test."""
next = "verify"

[[nodes]]
id = "verify"
passed = "review"
failed = "fix"

[[nodes]]
id = "review"
prompt = """
Review the change as a stranger would. Does it fix the cause? Is the same mistake made elsewhere? \\
Is anything left over? If it is sound, sum up the bug and the fix for the user. If not, say what must change."""
tools = ["read", "grep", "find", "git", "shell", "skill", "recall"]
choices = { approve = "end", revise = "fix" }
`;
