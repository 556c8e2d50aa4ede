import type { Tone } from "./text.ts";

export interface DiffLine {
  lead: string;
  text: string;
  mark: Tone;
}

/** A unified diff's lines, each with its number in the file. */
export function diffLines(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let old = 0;
  let now = 0;
  let left = 0;
  let name = "";
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    if (hunk) {
      if (lines.at(-1)?.lead) lines.push({ lead: "     ", text: "⋮", mark: "quiet" });
      old = Number(hunk[1]);
      now = Number(hunk[3]);
      left = Number(hunk[2] ?? 1) + Number(hunk[4] ?? 1);
    } else if (left > 0 && /^[-+ ]/.test(text)) {
      const [sign] = text;
      lines.push({
        lead: `${String(sign === "-" ? old : now).padStart(4)} `,
        text,
        mark: sign === "+" ? "good" : sign === "-" ? "bad" : "quiet",
      });
      old = old + Number(sign !== "+");
      now = now + Number(sign !== "-");
      left = left - (sign === " " ? 2 : 1);
    } else if (text.startsWith("--- ")) name = text.slice(4);
    else if (text.startsWith("+++ ")) {
      const path = (text.includes("/dev/null") ? name : text.slice(4)).replace(/^[ab]\//, "");
      lines.push({ lead: "", text: path, mark: "strong" });
    } else if (!/^(\\|diff --git|(new|deleted) file mode)/.test(text)) lines.push({ lead: "", text, mark: "quiet" });
  }
  return lines;
}

/** A worktree is compared on the way back, so what that adds, applying it deletes. */
export const KIND_WHEN_APPLIED = {
  no_kind: "modified",
  added: "deleted",
  modified: "modified",
  deleted: "added",
} as const;
