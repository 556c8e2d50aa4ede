const FENCE = /^ {0,3}```([^`]*)$/;

/**
 * Returns the JSON in an answer that has to fit a schema, as written. That is its last code block of JSON or of no
 * language, or the whole answer if it has no such block.
 */
export function jsonIn(answer: string): string {
  const lines = answer.split("\n");
  let [found, open] = [lines, undefined as { from: number; language: string } | undefined];
  for (const [index, line] of lines.entries()) {
    const language = FENCE.exec(line)?.[1]?.trim();
    if (language === undefined) continue;
    if (!open) open = { from: index + 1, language };
    else if (language === "") {
      if (/^(json[5c]?)?$/i.test(open.language)) found = lines.slice(open.from, index);
      open = undefined;
    }
  }
  return found.join("\n").trim();
}
