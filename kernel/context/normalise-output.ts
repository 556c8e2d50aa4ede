// Strips volatile parts from a command's output, so that equivalent outputs compare as equal.

/** Durations, times of day, process ids, addresses and temporary names. */
const INCIDENTAL =
  /\b\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|seconds|min)\b|\bduration\w*\W+[\d.]+|\d\d:\d\d:\d\d[.,\d]*|\bpid\W{0,3}\d+|\b0x[\da-f]{6,}|\/tmp\/[\w.-]+/gi;
/** Line numbers, ids and measures. A small number is probably a count, and stays. */
const FIGURES = /:\d+\b|\bline\W{0,3}\d+|\b(?=[a-f]{0,15}\d)[\da-f]{7,}\b|\b\d+\.\d+|\d{4,}/gi;

export function normaliseOutput(output: string): string {
  return output.replace(INCIDENTAL, "#");
}

/** An error is the same even if its line numbers or ids have moved. */
export function normalizeError(output: string): string {
  return normaliseOutput(output).replace(FIGURES, "#");
}
