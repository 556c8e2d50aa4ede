import { expect, test } from "vitest";
import { describeSyntax } from "../../../executor/syntax/check.ts";
import { formatOf } from "../../../executor/syntax/formats.ts";

const note = (name: string, text: string, before = "") => describeSyntax(formatOf(`/w/${name}`), before, text);
const COMMENTED = '// why\n{"a": [1,], /* and */ "b": 2,}';
const LAUGHS = Array.from({ length: 30 }, (_, n) => `<!ENTITY e${n + 1} "&e${n};&e${n};&e${n};">`).join("");
const ALIASES = Array.from({ length: 30 }, (_, n) => `e${n + 1}: &e${n + 1} [*e${n}, *e${n}, *e${n}]`).join("\n");

test.each([
  ["a.json", '{\n  "a": 1\n  "b": 2\n}', "3, column 3: comma expected"],
  ["A.JSON", '{\r\n  "a": 1,\r\n}', "3, column 1"],
  ["a.json", '{\n// why\n"a": 1}', "2, column 1: JSON has no comments"],
  ["a.json", '{{"a": 1}}', "1, column 2"],
  ["a.json", '{"a": "{{ name }}",\n"b": None}', "2, column 6"],
  ["a.json", '{"a": [1,\n', "2, column 1"],
  ["tsconfig.json", '// why\n{"a" 1}', "2, column 6"],
  ["a.json5", "{a: 1,\n b: }", "2, column 5"],
  ["a.jsonl", '{"a":1}\n\n{"a":}\n', "3, column 6"],
  ["a.yaml", "a: 1\n---\nb:\n\t- c\n", "4, column 1"],
  ["a.yml", "a: 1\na: 2\n", "2, column 1"],
  ["a.yml", "a:\n  - *nowhere\n", "2, column 5"],
  ["ci.yml", "a: $" + "{{ b }}\nc: d: e\n", "2, column 4"],
  ["a.yml", "a: b: c\nd: {{ .later }}\n", "1, column 4"],
  ["a.toml", "[a]\r\nb = 1\r\nc = \r\n", "3, column 5"],
  ["a.csproj", "<a>\r\n  <b>\r\n</a>", "3, column 1: Missing end tag for element b"],
  ["a.svg", "<svg>\n<text>a & b</text></svg>", "2"],
  ["a.xml", "<a>\n&nbsp;</a>", "2"],
])("%s with %j has an error at line %s", (name, text, where) => {
  expect(note(name, text)).toContain(`syntax error at line ${where}`);
});

test.each([
  ...["tsconfig.build.json", "jsconfig.json", "a.jsonc", ".vscode/tasks.json", ".eslintrc.json", "a.json5"].map(
    (name) => [name, COMMENTED],
  ),
  [".devcontainer/go/devcontainer.json", COMMENTED],
  ...["a.json", "a.yaml", "a.toml", "a.xml"].map((name) => [name, "\n"]),
  ["a.json", '{"url": "http://a.test/*"}'],
  ["a.jsonl", '{"a":1}\r\n[2]\r\n'],
  ["a.yaml", "# why\na: !Ref b\nc: !GetAtt [d, e]\n---\nf: !!python/name:g ''\n"],
  ["a.yaml", "x: &x {a: 1}\ny: &y {b: 1}\nz:\n  <<: *x\n  <<: *y\n"],
  ["a.yaml", "{{- if .Values.on }}\na: {{ .Values.a | quote }}\n{{- end }}\n"],
  ["a.yaml", 'a: "{{ include "name" . }}"\n'],
  ["a.yaml", "{% for a in b %}\n- c\n{% endfor %}\n"],
  ["a.yaml", "version: @project.version@\n"],
  ["a.yaml", `e0: &e0 a\n${ALIASES}`],
  ["a.toml", "# why\nbig = 9223372036854775807\n"],
  ["a.xml", `<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "ha">${LAUGHS}]><!-- why --><a>&e30;</a>`],
])("%s may hold %j", (name, text) => {
  expect(note(name, text)).toBe("");
});

test("JSON that had comments may keep them, and an error that was there is told apart", () => {
  expect(note("a.json", COMMENTED, "/* old */ {}")).toBe("");
  expect(note("a.json", COMMENTED, '{"url": "http://a.test"}')).toContain("no comments");
  expect([note("a.json", "[1 2]", "[1 1]"), note("a.json", "[1 2]", "[1]")].map((text) => /before/.test(text))).toEqual(
    [true, false],
  );
});
