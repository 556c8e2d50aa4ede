import { expect, test } from "vitest";
import { normalizeHost } from "../../../cli/settings/choices.ts";
import { createPathTest, findHostEntry } from "../../../proto/domain/path-patterns.ts";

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
  expect(["forbid", "allow"].map((purpose) => createPathTest([pattern], "/w", purpose)(path))).toEqual([
    forbidden,
    allowed,
  ]);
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
  expect(findHostEntry([normalizeHost(entry)], new URL(url)) !== undefined).toBe(through);
});

test.each(["*", "", "a/b", "a b", "a,b", "u@a", "*a.com", ".a.com", "a:99999"])("%j is no host", (entry) => {
  expect(normalizeHost(entry)).toBeUndefined();
});
