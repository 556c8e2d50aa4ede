// Telling a Run that goes in circles from one that works.
import { expect, test } from "vitest";
import { read, Scenario, shell, write } from "./scenario.ts";

const times = (count: number, make: (n: number) => unknown) => Array.from({ length: count }, (_, n) => make(n)).flat();

function project() {
  let tick = 0;
  const programs = {
    missing: () => ({ exitCode: 127, output: "bash: nosuchtool: command not found" }),
    toTwo: (files) => {
      files.c = "two";
      return { exitCode: 0, output: String(tick++) };
    },
    fails: () => ({ exitCode: 1, output: "1 failed" }),
    piped: () => ({ exitCode: 0, output: `12:00:${10 + tick++}.123456789\n2 failed` }),
    true: () => 0,
    countsDown: ({ c }) => ({ exitCode: 1, output: `${c.at(-1)} left` }),
    silent: () => 1,
    coverage: ({ c }) => ({ exitCode: 1, output: `coverage ${c}` }),
    appends: (files) => {
      files.done = `${files.done}x`;
      return 0;
    },
  };
  return new Scenario({ files: { a: "1", b: "2" }, programs });
}

test("a model that repeats one failing command is nudged, and then parked", async () => {
  expect(await project().run([shell("fails")])).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        shell fails: failed NONZERO_EXIT
      step 2
        shell fails: failed NONZERO_EXIT
      step 3
        shell fails: failed NONZERO_EXIT
      step 4
        shell fails: failed NONZERO_EXIT
      reminder: 3 Steps in a row repeated earlier calls, with the same results (fails)
      step 5
        shell fails: failed NONZERO_EXIT
      step 6
        shell fails: failed NONZERO_EXIT
      step 7
        shell fails: failed NONZERO_EXIT
      step 8
        shell fails: failed NONZERO_EXIT
    r1 ends parked, stagnation: It was going in circles: 7 Steps in a row repeated earlier calls, with the same results (fails).
    "
  `);
});

test.each([
  ["two reads in turn", "repetition", times(20, () => [read("a"), read("b")])],
  ["one error from different calls", "error", times(20, (n) => shell("missing", "x".repeat(n)))],
  [
    "a file that goes back and forth between tools",
    "churn",
    times(20, (n) => [write("c", "one"), shell("toTwo", `${n}`), read("c")]),
  ],
  [
    "edits to one file under a check that fails the same way",
    "churn",
    times(20, (n) => [write("c", `try ${n}`), shell("fails")]),
  ],
  ["a failing command whose exit code a pipe hides", "repetition", [...times(9, () => shell("piped")), "Done."]],
  ["a command that succeeds and does nothing", "repetition", [...times(60, () => shell("true")), "Done."]],
])("going in circles is nudged and then parked: %s", async (_, topic, turns) => {
  const session = project();
  await session.run(turns);
  expect([session.ended.reason, session.all("stepReminded")[0].topic]).toEqual(["stagnation", topic]);
});

test("real progress is never stopped", async () => {
  const turns = [
    ...times(10, (n) => [write("c", `try ${n}`), shell("countsDown")]),
    ...times(10, (n) => [write(`f${n}`, "new"), shell("fails")]),
    ...times(10, (n) => shell("silent", "s".repeat(n))),
    ...times(7, (n) => [write("a", `1 debug${n}`), write("a", "1")]),
    ...times(10, (n) => [write("c", `6${n}.25`), shell("coverage")]),
    ...times(17, () => [shell("appends"), read("a")]),
  ];
  const session = project();
  await session.run([...turns, "Done."]);
  expect([session.ended.status, session.ended.steps]).toEqual(["completed", turns.length + 1]);
});
