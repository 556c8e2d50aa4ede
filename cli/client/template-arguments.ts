// Puts the words after a slash command into its template. A template often holds an awk program, whose `$1` stays.

/**
 * The placeholders are $ARGUMENTS, $@ and $1 to $9, each with an optional escape. The shell's `$$` is matched so that
 * it starts none, and an amount such as $10 or $1.50 is not matched.
 */
const PLACEHOLDER = /\$\$|(\\?)\$(ARGUMENTS\b|@|[1-9](?![\d.,]?\d))/g;
/** Captures the quoted program that follows awk and its options. */
const AWK_PROGRAM =
  /\b[gmn]?awk(?:[ \t]+(?:-[Fv][ \t]+|-(?![Fv]\s))(?:'[^'\n]*'|"[^"\n]*"|[^\s'"])+){0,20}[ \t]+('[^']*'|"[^"]*")/dg;

/** A placeholder that has no word stays as it is written, and words that no placeholder takes are added at the end. */
export function fillTemplate(template: string, argumentText: string): string {
  const words = splitWords(argumentText);
  const awkPrograms = [...template.matchAll(AWK_PROGRAM)].map(({ indices }) => indices?.[1] ?? []);
  const taken = new Set<number>();
  const text = template.replace(PLACEHOLDER, (written, backslash: string, name: string | undefined, offset: number) => {
    const isInAwk = awkPrograms.some(([start = 0, end = 0]) => start <= offset && offset < end);
    if (!name || (isInAwk && name !== "ARGUMENTS")) return written;
    if (backslash) return written.slice(1);
    if (name === "ARGUMENTS" || name === "@") {
      for (const index of words.keys()) taken.add(index);
      return name === "@" && words.length === 0 ? written : argumentText;
    }
    const index = Number(name) - 1;
    if (index >= words.length) return written;
    taken.add(index);
    return words[index] ?? "";
  });
  const rest = taken.size === 0 ? argumentText : words.filter((_, index) => !taken.has(index)).join(" ");
  return `${text}\n\n${rest}`.trim();
}

/** Splits on whitespace, except inside quotes, which are removed. `name="a b"` is one word. */
export function splitWords(argumentText: string): string[] {
  const words = argumentText.match(/(?:[^\s"']+=)?(?:"[^"]*"|'[^']*')(?=\s|$)|\S+/g) ?? [];
  return words.map((word) => word.replace(/^([^\s"']+=)?(["'])(.*)\2$/s, "$1$3"));
}
