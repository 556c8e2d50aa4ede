import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Masker } from "../../../executor/process/masker.ts";
import { fingerprintOf, maskAll } from "../../../proto/domain/secrets.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { sealWith, unsealWith } from "../../../proto/sys/seal.ts";

const KEY = "sk-canary-provider-0a1b2c3d4e5f";

test("a key is masked however a command's output is cut into pieces, and nothing else changes", () => {
  const secrets = [{ length: KEY.length, prefix: KEY.slice(0, 4), salt: "s", hash: sha256(`s${KEY}`) }];
  const piece = fc.constantFrom(KEY, KEY.slice(0, -1), "sk-c", "s", "\n", "é栖", " ");
  const property = fc.property(fc.array(piece), fc.integer({ min: 1, max: 50 }), (pieces, size) => {
    const [bytes, out] = [Buffer.from(pieces.join("")), []];
    const masker = new Masker(secrets, (chunk) => out.push(chunk));
    for (let at = 0; at < bytes.length; at += size) masker.add(bytes.subarray(at, at + size));
    expect(masker.finish()).toBe(pieces.filter((each) => each === KEY).length);
    expect(Buffer.concat(out).toString()).toBe(
      pieces.join("").replaceAll(KEY, `[qi-secret:${secrets[0].hash.slice(0, 8)}]`),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("every string in nested data is masked and counted, and data with no secret is not copied", () => {
  const secrets = [fingerprintOf(KEY, "s")];
  const mask = `[qi-secret:${secrets[0].hash.slice(0, 8)}]`;
  expect(maskAll({ a: [`x ${KEY}`, 1], b: KEY }, secrets)).toEqual({
    data: { a: [`x ${mask}`, 1], b: mask },
    count: 2,
  });
  const clean = { a: ["x"] };
  expect(maskAll(clean, secrets).data).toBe(clean);
});

test("sealed bytes open only whole, and only with their key", () => {
  const key = randomBytes(32);
  const sealed = sealWith(key, Buffer.from(KEY));
  expect(String(unsealWith(key, sealed))).toBe(KEY);
  expect(unsealWith(key, sealWith(key, Buffer.alloc(0)))).toEqual(Buffer.alloc(0));
  for (let length = 0; length < sealed.length; length++)
    expect(unsealWith(key, sealed.subarray(0, length))).toBeUndefined();
  for (const other of [randomBytes(32), key.subarray(1)]) expect(unsealWith(other, sealed)).toBeUndefined();
});
