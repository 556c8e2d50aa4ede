// When two outputs say the same.
const DURATION = /\b\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|seconds|min)\b|\bduration\w*\W+[\d.]+/gi;
/** Clocks, addresses, ids, temporary names and places in a file. A small number is a count, and stays. */
const INCIDENTAL =
  /\d+:\d[\d:.]*|:\d+\b|\b(?:pid|line)\W{0,3}\d+|\b(?:0x)?(?=[a-f]{0,15}\d)[\da-f]{7,}\b|\d+\.\d+|\d{4,}|\/tmp\/[\w.-]+/gi;

/** Without what differs each time that the same thing is run. */
export function steadied(output: string): string {
  return output.replace(DURATION, "#");
}

/** The same, and without what moves while the error stays. */
export function errorOf(output: string): string {
  return steadied(output).replace(INCIDENTAL, "#");
}
