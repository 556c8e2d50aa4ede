import { expect, test } from "vitest";
import { findBan, isApproved } from "../../../broker/command-rules.ts";

const APPROVED = ["git status", "git diff", "npm run *", "echo 'a b'"];

test.each([
  "git status",
  "git  'status' ; git \"diff\" | git status",
  "(git status) 2>&1 >/dev/null",
  "git status # && touch m",
  "npm run",
  "npm run test -- --watch=false src/*.js",
  'echo "a b"',
  "npm run x <<'E'\n$(touch m)\nE",
])("approved: %j", (line) => expect(isApproved(APPROVED, line)).toBe(true));

test.each([
  "",
  "git",
  "git statusx",
  "git diff --output=m",
  "./git status",
  "git status && touch m",
  "git status\ntouch m",
  "git status $(touch m)",
  "npm run `touch m`",
  'npm run "$(git status)"',
  "npm run <(touch m)",
  "npm run $((a[$(touch m)]))",
  "npm run $X",
  "npm {run,exec}",
  "npm r?n",
  "git diff > m",
  "git diff >& m",
  "git diff &>> m",
  "{ git diff; } > m",
  "git diff 3<> m",
  "npm run &>/dev/null touch m",
  "npm run $'a\\'; touch m; #'",
  "> m",
  "GIT_EXTERNAL_DIFF=x git diff",
  "PATH=.; git diff",
  "git() { npm run x; }; git diff",
  "npm run x <<E\n$(touch m)\nE",
  "git status 'unclosed",
  "echo a b",
])("not approved: %j", (line) => expect(isApproved(APPROVED, line)).toBe(false));

const BANNED = ["touch", "git push", "rm -rf"];

test.each([
  "touch m",
  "/usr/bin/touch m",
  "t\\ou'ch' m",
  "$'\\x74ouch' m",
  "true && (echo $(touch m))",
  "A=$(touch m)",
  "if true; then for a in 1; do touch m; done; fi",
  "f() { touch m; }",
  "env A=1 nice -n 3 touch m",
  "echo m | xargs touch",
  "find . -exec touch {} +",
  "bash -lc 'sh -c \"touch m\"'",
  "eval touch m",
  "env -S 'touch m'",
  "watch -n 1 'touch m'",
  "bash -c -o errexit 'touch m'",
  'eval "$X"',
  "$X m",
  "env $X m",
  "/usr/bin/tou?h m",
  "git -C a push --force",
  "git $X",
  "rm -fr a",
  "rm -v -r a -f",
  "echo 'unclosed",
  `${"echo $(".repeat(9)}true${")".repeat(9)}`,
  `${"$(".repeat(5000)}touch m${")".repeat(5000)}`,
])("forbidden: %.60j", (line) => expect(findBan(BANNED, line)).toBeDefined());

test.each([
  "echo touch",
  `${"echo $(".repeat(8)}true${")".repeat(8)}`,
  "grep -r touch .",
  "touched",
  'git commit -m "push it"',
  'git commit -m "$(cat m)"',
  "rm -r a",
  "cat <<'E'\ntouch m\nE",
  "bash script.sh",
  'find "$D" -name *.js',
  "command -v touch",
  "find . -name touch",
])("not forbidden: %j", (line) => expect(findBan(BANNED, line)).toBeUndefined());
