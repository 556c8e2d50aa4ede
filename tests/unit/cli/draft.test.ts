// What keys and pastes do to the draft.
import { expect, test } from "vitest";
import { Composer } from "../../../cli/frontends/terminal/composer.ts";
import { Draft } from "../../../cli/frontends/terminal/draft.ts";
import { createKeyReader } from "../../../cli/frontends/terminal/keys.ts";
import { KEY } from "../../support/terminal.ts";

function typed(...chunks: string[]) {
  const draft = new Draft();
  const others: string[] = [];
  const take = createKeyReader((key) => draft.press(key) || others.push(key.name));
  for (const chunk of chunks) take(chunk);
  return [`${draft.text.slice(0, draft.cursor)}|${draft.text.slice(draft.cursor)}`, ...others];
}

test("a paste is one draft, wherever the reads split it", () => {
  const paste = KEY.paste("one\r/quit\r\ttwo");
  for (let at = 1; at < paste.length; at += 1)
    expect(typed(paste.slice(0, at), paste.slice(at))).toEqual(["one\n/quit\n\ttwo|"]);
});

test.each([
  [["a👨‍👩‍👧é", KEY.left, KEY.backspace], "a|é"],
  [["one two-three", KEY.ctrl("w"), KEY.ctrl("a"), KEY.ctrl("y")], "two-three|one "],
  [["one two-three", "\x1bb", "\x1bb", "\x1bd"], "one |-three"],
  [["ab", "\n", "中文c", KEY.left, KEY.left, KEY.up, KEY.ctrl("k")], "a|\n中文c"],
  [["ab", KEY.ctrl("t"), KEY.ctrl("u"), "\x1f"], "ba|"],
  [[KEY.paste("a\r\n\x1b[31m b\x07")], "a\n b|"],
])("the keys %j make %j", (chunks, draft) => expect(typed(...chunks)).toEqual([draft]));

test("a start with no prompt leaves the caret of someone who is typing already", () => {
  const composer = new Composer({});
  composer.draft.set("ab");
  composer.draft.cursor = 1;
  composer.returnToDraft({ text: "" });
  expect([composer.draft.text, composer.draft.cursor]).toEqual(["ab", 1]);
});
