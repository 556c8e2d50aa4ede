import { expect, test } from "vitest";
import { approves, forbids } from "../../../broker/commands.ts";
import { normalHost } from "../../../cli/settings/choices.ts";
import { hostEntry, pathTest } from "../../../proto/domain/path-patterns.ts";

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
])("approved: %j", (line) => expect(approves(APPROVED, line)).toBe(true));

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
])("not approved: %j", (line) => expect(approves(APPROVED, line)).toBe(false));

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
])("forbidden: %.60j", (line) => expect(forbids(BANNED, line)).toBeDefined());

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
])("not forbidden: %j", (line) => expect(forbids(BANNED, line)).toBeUndefined());

test.each([
  ["db", "/w/a/DB/x", true, false],
  ["db/", "/w/db", true, true],
  ["/db", "/w/db/x", true, false],
  ["./db", "/w/a/db", false, false],
  ["a/*.pem", "/w/a/.b.pem", true, true],
  ["a/*.pem", "/w/a/b/c.pem", false, false],
  ["**/.env", "/w/.env", true, true],
  ["*.lock", "/other/x.lock", true, false],
  ["/other", "/other/x", true, true],
  ["/other", "/others", false, false],
  ["app/[id]/.env", "/w/app/[id]/.env", true, true],
  ["a (1)", "/w/a (1)/b", true, true],
  [".", "/w/a/b", true, true],
  ["db", "/w", false, false],
])("the pattern %s on %s: forbids %s, allows %s", (pattern, path, forbidden, allowed) => {
  expect(["forbid", "allow"].map((purpose) => pathTest([pattern], "/w", purpose)(path))).toEqual([forbidden, allowed]);
});

test.each([
  ["HTTPS://Repo.test/", "https://repo.test/simple", true],
  ["repo.test", "http://REPO.test./", true],
  ["repo.test", "https://repo.test:8443/", false],
  ["repo.test", "https://a.repo.test/", false],
  ["repo.test", "https://repo.test.example/", false],
  ["repo.test", "https://repo.test@example.com/", false],
  ["repo.test:443", "http://repo.test/", false],
  ["*.example.com", "https://a.b.example.com/", true],
  ["*.example.com", "https://example.com/", false],
  ["*.example.com", "https://badexample.com/", false],
  ["bücher.example", "https://xn--bcher-kva.example/", true],
  ["[::1]:81", "http://[::1]:81/", true],
])("the entry %s lets %s through: %s", (entry, url, through) => {
  expect(hostEntry([normalHost(entry)], new URL(url)) !== undefined).toBe(through);
});

test.each(["*", "", "a/b", "a b", "a,b", "u@a", "*a.com", ".a.com", "a:99999"])("%j is no host", (entry) => {
  expect(normalHost(entry)).toBeUndefined();
});
