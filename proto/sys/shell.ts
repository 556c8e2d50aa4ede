/** Quotes one word for a POSIX shell. An `=` is quoted too, because a first word with one would be an assignment. */
export function quote(word: string): string {
  return /^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
