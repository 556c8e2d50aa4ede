const FENCED = /^ {0,3}```(?:json5?|jsonc)?[ \t]*\r?\n(.*?)^ {0,3}```[ \t]*\r?$/gims;

/** The JSON of a structured answer, as written: all of it, or else its last code block. */
export function jsonIn(answer: string): string {
  return ([...answer.matchAll(FENCED)].at(-1)?.[1] ?? answer).trim();
}
