import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { quote } from "../../proto/sys/shell.ts";

const SIGNS = ["git", " status", " ", ";", "&&", "$(", ")", "`", "'", '"', "\\", "\n", "<<", "{", "touch m", "#"];

test("a real shell reads each quoted word back as that one word", () => {
  const piece = fc.oneof(
    { arbitrary: fc.constantFrom(...SIGNS), weight: 6 },
    fc.string({ unit: "binary", maxLength: 2 }),
  );
  const word = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(""));
  const words = fc.sample(word, { seed: 1, numRuns: 500 }).filter((each) => !each.includes("\0"));
  const echoed = execFileSync("sh", ["-c", `printf '%s\\0' ${words.map(quote).join(" ")}`], { encoding: "utf8" });
  expect(echoed.split("\0").slice(0, -1)).toEqual(words);
});
