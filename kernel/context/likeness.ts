// When two outputs say the same.
/** Durations, clocks, process ids, addresses and temporary names. */
const INCIDENTAL =
  /\b\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|seconds|min)\b|\bduration\w*\W+[\d.]+|\d\d:\d\d:\d\d[.,\d]*|\bpid\W{0,3}\d+|\b0x[\da-f]{6,}|\/tmp\/[\w.-]+/gi;
/** Places in a file, ids and measures. A small number is a count, and stays. */
const FIGURES = /:\d+\b|\bline\W{0,3}\d+|\b(?=[a-f]{0,15}\d)[\da-f]{7,}\b|\b\d+\.\d+|\d{4,}/gi;

/** Without what differs each time that the same thing is run. */
export function steadied(output: string): string {
  return output.replace(INCIDENTAL, "#");
}

/** The same, and without figures that may or may not mean something. */
export function errorOf(output: string): string {
  return steadied(output).replace(FIGURES, "#");
}
