import { foldLookalikes } from "../lookalikes.ts";

export type Strictness = "exact" | "trailing space" | "indentation" | "punctuation";

/** Each level ignores what it names, and all that the levels before it ignore. */
export const STRICTEST_FIRST: readonly Strictness[] = ["exact", "trailing space", "indentation", "punctuation"];

const NORMALIZERS: Record<Strictness, (line: string) => string> = {
  exact: (line) => line,
  "trailing space": (line) => line.trimEnd(),
  indentation: (line) => line.trim(),
  punctuation: (line) => foldLookalikes(line).trim(),
};

/** Finds runs of lines in a file. Results are kept, because resolving an ambiguous hunk repeats its searches. */
export class LineSearch {
  readonly lines: readonly string[];
  readonly #normalized = new Map<Strictness, string[]>();
  readonly #found = new Map<string, number[]>();

  constructor(lines: readonly string[]) {
    this.lines = lines;
  }

  /** Returns the index of each line at which the run starts, in order. */
  findRun(run: readonly string[], strictness: Strictness): number[] {
    const key = [strictness, ...run].join("\n");
    const known = this.#found.get(key);
    if (known) return known;
    const lines = this.#normalize(strictness);
    const wanted = run.map(NORMALIZERS[strictness]);
    const starts: number[] = [];
    for (let start = 0; start + wanted.length <= lines.length; start += 1) {
      if (wanted.every((line, offset) => lines[start + offset] === line)) starts.push(start);
    }
    this.#found.set(key, starts);
    return starts;
  }

  /** Returns the index of each line that has the text in it. */
  findPart(text: string): number[] {
    const wanted = NORMALIZERS.punctuation(text);
    return this.#normalize("punctuation").flatMap((line, index) => (line.includes(wanted) ? index : []));
  }

  #normalize(strictness: Strictness): string[] {
    const lines = this.#normalized.get(strictness) ?? this.lines.map(NORMALIZERS[strictness]);
    this.#normalized.set(strictness, lines);
    return lines;
  }
}
