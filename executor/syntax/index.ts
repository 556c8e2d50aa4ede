// Checks a changed file's syntax. The parsers load at the first change to a file that needs one.
import { isUtf8 } from "node:buffer";
import { runWithTimeLimit } from "../../proto/sys/time-limit.ts";
import { MAX_SYNTAX_BYTES, SYNTAX_TIMEOUT_MS } from "../base/limits.ts";
import { formatOf } from "./formats.ts";

type Parsers = typeof import("./parsers.ts");

let loaded: Parsers | undefined;

/** This uses `require` and not `import()`, because a file tool makes its plan synchronously. */
export function loadParsers(): Parsers {
  loaded ??= require("./parsers.ts") as Parsers;
  return loaded;
}

/** Returns the lines to add to the result of a change, if it leaves the file with a syntax error. */
export function syntaxNote(path: string, before: Buffer | undefined, after: Buffer): string {
  const format = formatOf(path);
  if (!format) return "";
  if (after.length > MAX_SYNTAX_BYTES) return `\nIts syntax was not checked: it is over ${MAX_SYNTAX_BYTES} bytes.`;
  if (!isUtf8(after)) return "\nIts syntax was not checked: it is not UTF-8.";
  const { describeSyntax } = loadParsers();
  const decoder = new TextDecoder();
  const note = runWithTimeLimit(
    () => describeSyntax(format, decoder.decode(before), decoder.decode(after)),
    SYNTAX_TIMEOUT_MS,
  );
  if (note === undefined) return "\nIts syntax was not checked: it is too tangled.";
  return note === "" ? "" : `\n${note}`;
}
