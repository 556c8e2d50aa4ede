/** One word for a POSIX shell. An `=` is quoted too, or a first word would be an assignment. */
export function quote(word: string): string {
  return /^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
