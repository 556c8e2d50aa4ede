import { expect, test } from "vitest";
import { call, edit, read, sh, write } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const GRANTS = ["--allow", "write,execute"];
const times = <T>(count: number, make: (n: number) => T | T[]) =>
  Array.from({ length: count }, (_, n) => make(n)).flat() as T[];
const todo = (...items: object[]) => call("todo", { items });

sandboxed("a model that repeats one failing command is nudged, and parked within ten Steps", async () => {
  const workspace = home.workspace();
  const failing = sh('echo x >> n; echo "boom at $(date +%T.%N), pid $$"; exit 1');
  const { code, result, model, of, session, lastLine } = await run(
    home,
    workspace,
    times(40, () => failing),
    GRANTS,
  );
  expect([code, result.reason, result.steps <= 10]).toEqual([3, "stagnation", true]);
  expect(of("step.reminded")).toHaveLength(1);
  expect(model.requests[4].body.messages.at(-1)?.content).toContain("going in circles");
  expect(lastLine).toBe(`To go on: qi resume ${session}`);
  expect((await run(home, workspace, [failing, "It cannot be done."], [], { command: ["resume", session] })).code).toBe(
    0,
  );
});

// These depend on what real tools report. tests/unit/kernel/stalls.test.ts has more.
const CIRCLES = {
  "a file that goes back and forth between tools": [
    "churn",
    times(20, (n) => [write("c", "one"), sh(`sed -i s/one/two/ c; echo ${n}`), read("c")]),
  ],
  "a failing command whose exit code a pipe hides": [
    "repetition",
    times(9, () => sh("(date +%T.%N; echo 2 failed; exit 1) | tail")),
  ],
} as const;

for (const [name, [topic, turns]] of Object.entries(CIRCLES)) {
  sandboxed(`going in circles is nudged and then parked: ${name}`, async () => {
    const { result, of } = await run(home, home.workspace({ a: "1", b: "2" }), [...turns], GRANTS);
    expect([result.reason, of("step.reminded")[0].topic]).toEqual(["stagnation", topic]);
  });
}

sandboxed("real progress is never stopped", async () => {
  const turns = [
    ...times(10, (n) => [write("c", `try ${n}`), sh("echo $(cut -c5 c) left; exit 1")]),
    ...times(10, (n) => [write(`f${n}`, "new"), sh("echo 1 failed; exit 1")]),
    ...times(10, (n) => sh(`grep -q word${"s".repeat(n)} a`)),
    ...times(7, (n) => [edit("a", "1", `1 debug${n}`), edit("a", `1 debug${n}`, "1")]),
    ...times(10, (n) => [write("c", `6${n}.25`), sh("echo coverage $(cat c); exit 1")]),
    ...times(17, () => [sh("sh step.sh"), read("a")]),
  ];
  const { code, result } = await run(
    home,
    home.workspace({ a: "1", "step.sh": "echo x >> done" }),
    [...turns, "done"],
    GRANTS,
  );
  expect([code, result.steps]).toEqual([0, turns.length + 1]);
});

test("open todos and a closing budget are brought up, and a Run does not end quietly with todos open", async () => {
  const workspace = home.workspace(Object.fromEntries(times(24, (n) => [[`f${n}`, `${n}`]])));
  const plan = [todo({ title: "Write the parser" }, { title: "Ship it" }), todo({ title: "Tokens", parent: "parser" })];
  const turns = [
    plan,
    ...times(24, (n) => read(`f${n}`)),
    "All done.",
    todo({ title: "tokens", status: "completed" }),
    "Done.",
    "The rest is blocked.",
  ];
  const { code, result, of, stderr, model, session } = await run(home, workspace, turns, ["--max-steps", "32"]);
  expect(model.results()[1]).toBe("[ ] Write the parser\n  [ ] Tokens\n[ ] Ship it");
  expect(of("step.reminded").map(({ topic }) => topic)).toEqual(["todos", "steps"]);
  expect(of("step.started").filter(({ notes }) => notes.join().includes("still open"))).toHaveLength(2);
  expect([code, result.verified, result.text]).toEqual([0, false, "The rest is blocked."]);
  expect(result.openTodos).toEqual(["Write the parser", "Ship it"]);
  expect(stderr).toContain("2 todos still open: Write the parser; Ship it");
  // A later question is not sent back to them.
  expect((await run(home, workspace, ["Paris."], ["--session", session])).result.steps).toBe(1);
});

test("todos that are all done are no evidence", async () => {
  const turns = [todo({ title: "Make the tests pass", status: "done" }), "done"];
  expect((await run(home, home.workspace(), turns)).result).toMatchObject({
    status: "completed",
    verified: false,
    openTodos: [],
  });
});
