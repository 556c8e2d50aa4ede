import { expect, test } from "vitest";
import { searchItems } from "../../../executor/mcp/items.ts";

const bound = (name: string, description: string, schema = "") => ({
  server: "hub",
  item: { kind: "tool", name, description, schema },
});
const ALL = [bound("comment", "Comment on an issue"), bound("close_issue", "Close it", "{}"), bound("star", "Star it")];

test("a word in a name ranks above one in a description, and a plural finds its singular", () => {
  expect(searchItems(ALL, "Issues")).toBe(
    "server: hub, name: close_issue (tool)\nClose it\narguments: {}\n\nserver: hub, name: comment (tool)\nComment on an issue",
  );
});

test("with no match, all items are listed by name", () => {
  expect(searchItems(ALL, "deploy")).toBe(
    "Nothing matches. Search for one of these 3 to see its arguments:\nhub: comment\nhub: close_issue\nhub: star",
  );
});
