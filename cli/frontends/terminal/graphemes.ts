/** `Intl.Segmenter` takes quadratic time, so text is passed to it in chunks of this size. */
const CHUNK_CHARS = 512;

let segmenter: Intl.Segmenter | undefined;

/** Splits text into grapheme clusters, which are what a reader sees as single characters. */
export function splitGraphemes(text: string): string[] {
  if (/^[\t -~]*$/.test(text)) return [...text];
  segmenter ??= new Intl.Segmenter();
  const all: string[] = [];
  let start = 0;
  while (start < text.length) {
    const end = start + CHUNK_CHARS;
    const piece = Array.from(segmenter.segment(text.slice(start, end)), ({ segment }) => segment);
    // The piece may end in the middle of a grapheme, so its last two are left for the next piece.
    if (end < text.length && piece.length > 2) piece.length -= 2;
    all.push(...piece);
    start += piece.join("").length;
  }
  return all;
}
