import fc from "fast-check";
import { expect, test } from "vitest";
import { issueLeases } from "../../../broker/lease.ts";
import { judge } from "../../../broker/policy.ts";
import { narrowForChild } from "../../../broker/restrictions.ts";
import { Authority, Policy, PreparedCall } from "../../../proto/gen/qi/v1/types.ts";

const GRANTS = ["write", "verify", "network", "execute", "background", "delegate"];
const WEEK_MS = 7 * 86_400_000;
const MODES = ["no_mode", "ask", "plan", "agent"];

const policies = fc.record({
  mounts: fc.subarray([{ id: "m", path: "/m" }]),
  denyRead: fc.subarray(["private"]),
  denyWrite: fc.subarray(["db"]),
  allowCommands: fc.subarray(["git status"]),
  denyCommands: fc.subarray(["rm"]),
  hosts: fc.option(fc.record({ names: fc.subarray(["a.example"]) }), { nil: undefined }),
});
const people = fc.record({
  allow: fc.subarray(GRANTS),
  checks: fc.subarray(["npm test"]),
  safe: fc.constantFrom(false, false, false, true),
  mode: fc.constantFrom(...MODES, "agent", "agent", "agent"),
  sandbox: fc.constantFrom("local", "docker", "host"),
  policy: policies.map((policy) => Policy.create(policy)),
});
/** Whether each link gets a worktree, and the mode that something then tries to put it in. */
const links = fc.array(fc.record({ copies: fc.boolean(), mode: fc.option(fc.constantFrom(...MODES)) }), {
  minLength: 1,
  maxLength: 3,
});

/** Every kind of call. A relative path is in the workspace of whoever makes it. */
const CALLS = [
  ...["a", "db/x", "private/x", "/m/a", "/w/a", "/etc/passwd"].flatMap((path) =>
    ["read", "write"].map((need) => [need, "file", path]),
  ),
  ...["git status", "rm x", "ls"].flatMap((line) => ["execute", "background"].map((need) => [need, "command", line])),
  ...["npm test", "other"].map((line) => ["verify", "check", line]),
  ...["https://a.example", "https://b.example"].map((origin) => ["network", "host", origin]),
  ["delegate", "children", "session"],
];

function decide([capability, kind, name]: string[], workspace: string, authority: Authority, nowMs: number) {
  const resources = [{ kind, name: kind === "file" && !name.startsWith("/") ? `${workspace}/${name}` : name }];
  return judge(PreparedCall.create({ capability, workspace, resources }), authority, nowMs).sandbox;
}

function check(narrowing: typeof narrowForChild) {
  const granted = new Set<string>();
  const property = fc.property(people, links, fc.constantFrom(1, 1, 1, WEEK_MS), (person, chain, nowMs) => {
    const root = Authority.create({ ...person, leases: issueLeases({ ...person, workspace: "/w" }, 0) });
    let [authority, workspace] = [root, "/w"];
    for (const [depth, { copies, mode }] of chain.entries()) {
      const worktree = copies ? `/copy${depth}` : "";
      const child = narrowing({ authority, workspace, worktree });
      authority = { ...child, mode: mode ?? child.mode };
      workspace = worktree || workspace;
      for (const call of CALLS) {
        const sandbox = decide(call, workspace, authority, nowMs);
        if (!sandbox) continue;
        const [need, , name] = call;
        const allowed = decide(call, "/w", root, nowMs);
        granted.add(need);
        expect(allowed, `${call} was granted to a child alone`).toMatchObject({
          kind: sandbox.kind,
          policyDigest: sandbox.policyDigest,
        });
        for (const reach of ["writable", "network"]) expect(sandbox[reach] && !allowed[reach], reach).toBe(false);
        expect(["delegate", "background"]).not.toContain(need);
        const changes = sandbox.writable || (sandbox.kind === "host" && ["execute", "verify"].includes(need));
        if (changes)
          expect(copies && !(need === "write" && name.startsWith("/")), `${call} can change the parent's files`).toBe(
            true,
          );
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300, endOnFailure: true });
  return [...granted].sort();
}

test("no chain of mode, lease and delegation widens authority, and a child changes only its own copy", () => {
  expect(check(narrowForChild)).toEqual(["execute", "network", "read", "verify", "write"]);
});

test.each([
  ["keeps its parent's leases", (request) => ({ ...narrowForChild(request), leases: request.authority.leases })],
  ["forgets the policy", (request) => ({ ...narrowForChild(request), policy: undefined })],
  ["forgets the mode", (request) => narrowForChild({ ...request, authority: { ...request.authority, mode: "agent" } })],
  [
    "renews its leases",
    (request) => ({
      ...narrowForChild(request),
      leases: narrowForChild(request).leases.map((each) => ({ ...each, expiresAtMs: 2 * WEEK_MS })),
    }),
  ],
])("that property catches a child that %s", (_, narrowing) => {
  expect(() => check(narrowing)).toThrow("Property failed");
});
