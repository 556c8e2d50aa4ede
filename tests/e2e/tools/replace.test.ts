import fc from "fast-check";
import { expect, test } from "vitest";
import { replaceText } from "../../../executor/files/edit/replace-text.ts";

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
