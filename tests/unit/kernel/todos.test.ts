import { expect, test } from "vitest";
import { reviseTodos } from "../../../kernel/tools/todo.ts";

test("a todo is matched by an approximate title, and never by a different one", () => {
  const titles = [
    "Write the parser tests",
    "Migrate step 1",
    "Migrate step 2",
    "Add tests for foo",
    "修复登录页面的样式",
  ];
  const list = reviseTodos(
    [],
    titles.map((title) => ({ title })),
  );
  const closed = (title: string) =>
    reviseTodos(list, [{ title, status: "done" }]).findIndex(({ status }) => status === "done");
  expect(
    [
      "writing parser test",
      "Write the parsre tests.",
      "STEP 2",
      "登录页面的样式",
      "Add tests for bar",
      "Migrate step 3",
    ].map(closed),
  ).toEqual([0, 0, 2, 4, 5, 5]);
  expect(["Add tests for foo docs", "Migrate stop 1"].map(closed)).toEqual([5, 5]);
  expect(() => closed("Migrate step")).toThrow("could be");
  expect(reviseTodos(list, [{ title: "Write the parser" }])).toHaveLength(6);
  const nested = reviseTodos(list, [{ title: "Errors", parent: titles[0] }]);
  expect(() => reviseTodos(nested, [{ title: titles[0], status: "done" }])).toThrow("items under it are open");
  expect(reviseTodos(nested, [{ title: titles[0], status: "dropped" }])[1].status).toBe("dropped");
  expect(() =>
    reviseTodos(
      [],
      [..."abcde"].map((title, n) => ({ title, parent: "abcde"[n - 1] })),
    ),
  ).toThrow("4 levels");
});
