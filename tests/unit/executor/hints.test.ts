// Which hint a command's output earns. The end-to-end tests follow the flags.
import { expect, test } from "vitest";
import { findHints } from "../../../executor/sandbox/hints/index.ts";
import { UNRESTRICTED_LAYOUT } from "../../../executor/sandbox/layout.ts";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { Sandbox } from "../../../proto/gen/qi/v1/types.ts";

const ENV_MASK = { target: "/absent/w/.env", flag: "--reveal .env", content: Buffer.of() };
const scope = Scope.create({
  home: "/absent/qi",
  workspace: "/absent/w",
  origin: "/absent/w",
  environment: { HOME: "/absent/user" },
  policy: {},
  withheld: { variables: [{ name: "DATABASE_URL", passable: true }, { name: "PROVIDER_KEY" }] },
});

function hintsFor(output: string, { line = "make", exitCode = 1, refusedHosts = [], ...granted } = {}) {
  const layout = { ...UNRESTRICTED_LAYOUT, masks: [ENV_MASK] };
  const outcome = { how: "exited", exitCode, layout, tmp: "/absent/tmp", refusedHosts };
  const hints = findHints(outcome, line, output, Sandbox.create({ kind: "local", ...granted }), scope);
  return hints.map(({ flag, text }) => flag ?? text);
}

test.each([
  ["curl: (6) Could not resolve host: registry", {}, "--allow network"],
  ["", { network: true, refusedHosts: ["registry"] }, "--allow-domain registry"],
  ["touch: cannot touch 'made': Read-only file system", {}, "--allow write"],
  ["error: could not lock .git/config: Read-only file system", { writable: true }, "--sandbox host"],
  ["touch: cannot touch '/absent/out/a': Read-only file system", { writable: true }, "--writable-dir /absent/out"],
  ["rm: cannot remove '.env': Device or resource busy", { writable: true }, "--reveal .env"],
  ["check.sh: DATABASE_URL: unbound variable", {}, "--pass-env DATABASE_URL"],
  ["PROVIDER_KEY is not set", {}, "the variable PROVIDER_KEY holds a model provider's key, and no command gets one"],
  ["fatal: could not read Username", {}, "--sandbox host"],
])("%j under %j earns: %s", (output, more, hint) => {
  expect(hintsFor(output, more)).toEqual([hint]);
});

test("a command that plainly succeeded earns no hint, but a pipe may hide a failure", () => {
  expect(hintsFor("Network is unreachable", { exitCode: 0 })).toEqual([]);
  expect(hintsFor("Network is unreachable", { exitCode: 0, line: "make | tail" })).toEqual(["--allow network"]);
});

test("a name that only resembles a cause earns no hint", () => {
  expect(hintsFor("test_ENOTFOUND meta.env: Permission denied")).toEqual([]);
});

test("with no sandbox, only a withheld variable is named", () => {
  const output = "Network is unreachable\nDATABASE_URL is not set";
  expect(hintsFor(output, { kind: "host" })).toEqual(["--pass-env DATABASE_URL"]);
});
