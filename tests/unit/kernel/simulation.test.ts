import { expect, test } from "vitest";
import { simulate } from "../../proof/simulator/schedule.ts";

// tests/proof/simulator.test.ts runs many more, with other seeds.
test("500 schedules of crashes and stray messages keep every invariant", () => {
  for (let seed = 20_001; seed <= 20_500; seed += 1) expect(() => simulate(seed)).not.toThrow();
});
