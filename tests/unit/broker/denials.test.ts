// What a denial says: why, what would lift it, and what a person who attends the Run is asked for.
import { createPublicKey, verify } from "node:crypto";
import { expect, test } from "vitest";
import { decide } from "../../../broker/decide.ts";
import { createSigner } from "../../../broker/grant.ts";
import { issueAuthority } from "../../../broker/lease.ts";
import { judge } from "../../../broker/policy.ts";
import { callDigest, signedBytes } from "../../../proto/domain/digests.ts";
import { DecideRequest, IssueRequest } from "../../../proto/gen/qi/v1/broker.ts";
import { PreparedCall, Wants } from "../../../proto/gen/qi/v1/types.ts";

const signer = createSigner();
const grant = (fields = {}) =>
  issueAuthority(IssueRequest.create({ workspace: "/w", mode: "agent", sandbox: "local", ...fields }), 0);
const call = (capability: string, ...resources: object[]) =>
  PreparedCall.create({ workspace: "/w", capability, resources });
const file = (name: string, more = {}) => ({ kind: "file", name, ...more });
const command = (name: string, ...requests: object[]) =>
  call("execute", { kind: "command", name }, ...requests.map((each) => ({ ...each, requested: true })));
const ask = (prepared, authority, more = {}) =>
  decide(DecideRequest.create({ session: "s", action: "a", prepared, authority, ...more }), signer, 1);

const EXECUTE = grant({ allow: ["execute"] });
const HOST = { kind: "host", name: "https://a.test", capability: "network" };
const SECRET = call("read", file("/w/my keys/.env", { sensitive: true }));
const NEEDY = command(
  "make",
  HOST,
  file("/docs/a", { mount: "/docs", capability: "read" }),
  { kind: "directory", name: "/out" },
  { kind: "socket", name: "/run/db" },
);

test("a grant is signed for one Session, Action and call", () => {
  const prepared = call("read", file("/w/a"));
  const { claims, signature } = ask(prepared, grant()).grant;
  const isSigned = (bytes) =>
    verify(null, bytes, createPublicKey(signer.publicKeyPem), Buffer.from(signature, "base64"));
  expect(claims).toMatchObject({ session: "s", action: "a", digest: callDigest(prepared), expiresAtMs: 60_001 });
  expect([isSigned(signedBytes(claims)), isSigned(signedBytes({ ...claims, action: "b" }))]).toEqual([true, false]);
});

test.each([
  ["SAFE_MODE", command("ls"), grant({ allow: ["execute"], safe: true }), ""],
  ["MODE_DENIED", command("ls"), grant({ allow: ["execute"], mode: "plan" }), ""],
  ["FORBIDDEN_COMMAND", command("rm a"), grant({ allow: ["execute"], policy: { denyCommands: ["rm"] } }), ""],
  ["PROTECTED_PATH", call("read", file("/w/hr/a")), grant({ policy: { denyRead: ["hr"] } }), ""],
  ["SENSITIVE_PATH", SECRET, grant(), "--reveal 'my keys/.env'"],
  ["OUTSIDE_WORKSPACE", call("read", file("/docs/a", { mount: "/docs" })), grant(), "--add-dir /docs"],
  ["OUTSIDE_WORKSPACE", call("write", file("/docs/a", { mount: "/docs" })), grant({ allow: ["write"] }), ""],
  [
    "HOST_NOT_ALLOWED",
    call("network", HOST),
    grant({ allow: ["network"], policy: { hosts: { names: ["b.test"] } } }),
    "--allow-domain a.test",
  ],
  [
    "OUTSIDE_SANDBOX",
    NEEDY,
    EXECUTE,
    "--allow-domain a.test --add-dir /docs --allow write --writable-dir /out --allow-socket /run/db",
  ],
  ["OUTSIDE_SANDBOX", command("git push", { kind: "machine" }), EXECUTE, "--sandbox host"],
  ["OUTSIDE_SANDBOX", command("ls", HOST, file("/proc", { capability: "read" })), EXECUTE, ""],
])(
  "the rules state %s with no flag, and the decision has the flags that lift it (%#)",
  (code, prepared, authority, flag) => {
    expect(JSON.stringify(judge(prepared, authority, 1))).not.toContain("--");
    expect(ask(prepared, authority).denial).toMatchObject({ code, flag, wants: undefined });
  },
);

test("the model is told which flag only the user can give", () => {
  expect(ask(SECRET, grant()).denial.message).toBe(
    "my keys/.env may hold secrets. Only the user can grant its content, with --reveal 'my keys/.env'.",
  );
});

test.each([
  ["a write", call("write", file("/w/a")), grant(), { allow: ["write"] }],
  ["a sandboxed command", command("make"), grant(), { allow: ["execute", "write", "verify"] }],
  ["a plain command on the host", command("make test"), grant({ sandbox: "host" }), { commands: ["make test"] }],
  ["a chain on the host", command("make; make"), grant({ sandbox: "host" }), { allow: ["execute"], onlyOnce: true }],
  ["a sensitive file", call("read", file("/w/[a]/.env", { sensitive: true })), grant(), { reveal: ["./\\[a\\]/.env"] }],
  ["leaving the sandbox", command("git push", { kind: "machine" }), EXECUTE, { unsandboxed: true, onlyOnce: true }],
  [
    "several needs",
    NEEDY,
    EXECUTE,
    { allow: ["network", "write"], domains: ["a.test"], mounts: ["/docs/a"], writable: ["/out"], sockets: ["/run/db"] },
  ],
])("for %s, a person is asked for all that is lacking", (_, prepared, authority, wants) => {
  expect(ask(prepared, authority, { attended: true }).denial.wants).toEqual(Wants.create(wants));
});

test.each([
  ["a write outside the workspace", call("write", file("/x")), grant(), undefined, "OUTSIDE_WORKSPACE"],
  [
    "a protected path",
    call("write", file("/w/db/a")),
    grant({ policy: { denyWrite: ["db"] } }),
    undefined,
    "PROTECTED_PATH",
  ],
  ["what the mode forbids", command("ls"), grant({ mode: "ask" }), undefined, "MODE_DENIED"],
  [
    "a capability that the front end cannot ask for",
    command("ls"),
    grant(),
    { capabilities: ["write"] },
    "NOT_GRANTED",
  ],
  ["a place, if the front end cannot ask for places", SECRET, grant(), { capabilities: ["read"] }, "SENSITIVE_PATH"],
  [
    "a host that the front end does not list",
    call("network", HOST),
    grant(),
    { capabilities: ["network"], hosts: { names: ["b.test"] } },
    "NOT_GRANTED",
  ],
])("nobody is asked about %s", (_, prepared, authority, asks, code) => {
  expect(ask(prepared, authority, { attended: true, asks }).denial).toMatchObject({ code, wants: undefined });
});
