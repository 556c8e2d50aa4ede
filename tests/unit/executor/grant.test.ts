import { expect, test, vi } from "vitest";
import { createSigner } from "../../../broker/grant.ts";
import { GrantChecker } from "../../../executor/action/grant.ts";
import { policyDigest } from "../../../proto/domain/digests.ts";
import { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { PreparedCall, Sandbox } from "../../../proto/gen/qi/v1/types.ts";

const scope = Scope.create({ session: { id: "s" }, policy: { denyRead: ["hr"] } });
const prepared = PreparedCall.create({ tool: "write", summary: "f" });
const sandbox = Sandbox.create({ kind: "local", policyDigest: policyDigest(scope.policy) });

function setUp() {
  const broker = { signer: createSigner(), getPublicKey: vi.fn(async () => ({ pem: broker.signer.publicKeyPem })) };
  const checker = new GrantChecker(broker);
  const sign = (agoMs = 0) => broker.signer.sign("s", "a1", prepared, sandbox, Date.now() - agoMs);
  const check = (change = {}, prepare = () => ({ prepared })) =>
    checker.check({ grant: sign(), scope, action: "a1", ...change }, prepare);
  return { broker, sign, check };
}

test("a good grant gives its sandbox, and the call that was checked", async () => {
  expect(await setUp().check()).toMatchObject({ sandbox, prepared });
});

test("a grant expires", async () => {
  const { check, sign } = setUp();
  await expect(check({ grant: sign(0) })).resolves.toBeDefined();
  await expect(check({ grant: sign(61_000) })).rejects.toThrow("expired");
});

test.each([
  ["is missing", { grant: undefined }],
  ["is not signed by the broker", { grant: createSigner().sign("s", "a1", prepared, sandbox, Date.now()) }],
  ["is for another Action", { action: "a2" }],
  ["is for another Action", { scope: { ...scope, session: { id: "other" } } }],
])("a call is not even prepared if its grant %s", async (why, change) => {
  const prepare = vi.fn();
  await expect(setUp().check(change, prepare)).rejects.toThrow(`The grant ${why}.`);
  expect(prepare).not.toHaveBeenCalled();
});

test("a grant holds for one call under one policy", async () => {
  const { check } = setUp();
  await expect(check({}, () => ({ prepared: { ...prepared, summary: "g" } }))).rejects.toThrow("for another call");
  await expect(check({ scope: { ...scope, policy: undefined } })).rejects.toThrow("for another policy");
});

test("the broker is asked for its key once, and again when it has a new one", async () => {
  const { broker, check } = setUp();
  await check();
  await check();
  expect(broker.getPublicKey).toHaveBeenCalledTimes(1);
  broker.signer = createSigner();
  await check();
  expect(broker.getPublicKey).toHaveBeenCalledTimes(2);
});
