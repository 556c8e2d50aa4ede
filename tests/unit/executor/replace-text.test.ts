import fc from "fast-check";
import { expect, test } from "vitest";
import { replaceText } from "../../../executor/files/edit/replace-text.ts";
import { failureOf } from "./support.ts";

const bytes = (text: string) => Buffer.from(text, "latin1");
const line = fc.string({ unit: fc.constantFrom("a", "b", " ", "\t", "$", "&", "\\"), maxLength: 3 });
const lines = fc
  .array(fc.tuple(line, fc.constantFrom("\n", "\r\n")), { maxLength: 5 })
  .map((all) => all.flat().join(""));
const junk = fc.string({ unit: fc.constantFrom("x", "\n", "\r\n", "\r", "\xe9", "\xef\xbb\xbf", "\0"), maxLength: 12 });
const unix = (text: string) => text.replaceAll("\r\n", "\n");

test("an edit changes only the bytes that it names, whatever stands around them", () => {
  const property = fc.property(junk, lines, lines, junk, (before, old, fresh, after) => {
    const result = replaceText(
      bytes(`${before}<${old}>${after}`),
      `<${unix(old)}>`,
      `{${unix(fresh)}}`,
      false,
    ).bytes.toString("latin1");
    expect([result.slice(0, before.length), result.slice(result.length - after.length)]).toEqual([before, after]);
    expect(unix(result.slice(before.length, result.length - after.length))).toBe(`{${unix(fresh)}}`);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("lines that an edit only passes over keep their own endings", () => {
  const property = fc.property(lines, (context) => {
    const result = replaceText(bytes(`<\r\n${context}>\n`), `<\n${unix(context)}>`, `{\n${unix(context)}}`, false);
    expect(result.bytes.toString("latin1")).toBe(`{\r\n${context}}\n`);
  });
  fc.assert(property, { seed: 2, numRuns: 2000 });
});

test.each([
  ["new lines in a CRLF file are CRLF", "a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n"],
  ["within one line too", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  [
    "with mixed endings each line keeps its own",
    "a\r\nb\nc\r\nd\n",
    "a\nb\nc\nd",
    "a\nB\nc\nx\nd",
    "a\r\nB\nc\r\nx\r\nd\n",
  ],
  ["CRLF typed by the model stays out of an LF file", "a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n"],
  ["the BOM stays", "\xef\xbb\xbfx=1\n", "x=1", "x=2", "\xef\xbb\xbfx=2\n"],
  ["bytes that are not UTF-8 stay", "caf\xe9\nn=1\n", "n=1", "n=2", "caf\xe9\nn=2\n"],
  ["replacement patterns are text", "L X R", "X", "$& $$ $' $1", "L $& $$ $' $1 R"],
  ["regular expressions are text", "a.*(b\\", ".*(b\\", "[", "a["],
  ["no final newline is added, and trailing blanks stay", "a  \n\n\tb\t", "a", "中", "\xe4\xb8\xad  \n\n\tb\t"],
])("%s", (_, before, oldText, newText, after) => {
  const results = [false, true].map((all) =>
    replaceText(bytes(before), oldText, newText, all).bytes.toString("latin1"),
  );
  expect(results).toEqual([after, after]);
});

test.each([
  [
    "spaces for a tab: the real line is shown",
    "all:\n\techo a\n",
    "    echo a",
    "    echo b",
    /NO_MATCH.*line 2.*⇥echo a/s,
  ],
  ["two matches: both lines are named", "n=0\nm=1\nn=0\n", "n=0", "n=9", /AMBIGUOUS_MATCH.*lines 1 and 3/s],
  ["overlapping matches are two", "aaa", "aa", "b", /AMBIGUOUS_MATCH/],
  ["a byte that the model saw as U+FFFD", "caf\xe9\n", "caf\ufffd", "tea", /NO_MATCH.*not UTF-8/s],
  ["UTF-8 is not mixed into another encoding", "caf\xe9 n\n", " n", " é", /NOT_UTF8/],
  ["an edit that changes nothing", "a", "a", "a", /NO_CHANGE/],
])("refused: %s", (_, before, oldText, newText, feedback) => {
  expect(failureOf(() => replaceText(bytes(before), oldText, newText, false))).toMatch(feedback);
});

test("replace_all changes every match, and names their lines", () => {
  const result = replaceText(bytes("n=0\nm=1\nn=0\n"), "n=0", "n=10", true);
  expect([result.bytes.toString(), result.where]).toEqual(["n=10\nm=1\nn=10\n", "lines 1 and 3"]);
});
