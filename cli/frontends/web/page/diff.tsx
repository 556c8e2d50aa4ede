// Draws diffs: the lines of one, and a patch as a list of files to review.
import { type ReactNode, useId, useMemo, useState } from "react";
import type { FileStat } from "../../../../proto/gen/qi/v1/types.ts";
import { type DiffLine, parseDiffLines } from "../../../view/diff.ts";
import { describeFileFact, type FileDiff, listFileDiffs } from "../../../view/file-diffs.ts";
import { escapeInvisibleCharacters, type Tone } from "../../../view/text.ts";
import { Chip } from "./parts.tsx";
import { useWords } from "./words.ts";

const FIRST_LINES = 400;
const MORE_LINES = 2000;
/** Each file's lines are drawn only when it is opened, except for this many at the start. */
const OPEN_FILES = 30;
const FIRST_FILES = 1000;
const KIND_TONES: Record<FileStat["kind"], Tone> = {
  no_kind: "quiet",
  added: "good",
  modified: "quiet",
  deleted: "bad",
};

export function Diff({ text, initialLines }: { text: string; initialLines?: number }): ReactNode {
  return <DiffLines lines={parseDiffLines(text)} initialLines={initialLines} />;
}

interface DiffLinesProps {
  lines: DiffLine[];
  initialLines?: number;
  isSymlink?: boolean;
}

function DiffLines({ lines, initialLines = FIRST_LINES, isSymlink }: DiffLinesProps): ReactNode {
  const { say } = useWords();
  const [shown, setShown] = useState(initialLines);
  // A carriage return is marked only where it tells lines apart.
  const marksReturns = lines.some(
    ({ gutter, text, lacksNewline }) => gutter.trim() && !lacksNewline && !text.endsWith("\r"),
  );
  return (
    <div className="diff">
      {Object.entries(lines.slice(0, shown)).map(([key, { gutter, text, tone, lacksNewline }]) => (
        <div key={key} className={tone} data-line={gutter.trim()}>
          {escapeInvisibleCharacters(text.replace(/\r$/, ""))}
          {marksReturns && text.endsWith("\r") && <small> CRLF</small>}
          {lacksNewline && !isSymlink && <small> {say("noNewline")}</small>}
        </div>
      ))}
      {lines.length > shown && (
        <button type="button" onClick={(): void => setShown(shown + MORE_LINES)}>
          {say("moreLines", lines.length - shown)}
        </button>
      )}
    </div>
  );
}

/** With `stats`, an index of the files comes first. */
export function Patch({ text, stats }: { text: string; stats?: readonly FileStat[] }): ReactNode {
  const { label } = useWords();
  const prefix = useId();
  const all = useMemo(() => listFileDiffs(text, stats), [text, stats]);
  const [count, setCount] = useState(FIRST_FILES);
  const files = all.slice(0, count);
  const sum = (side: "added" | "removed"): number => all.reduce((total, file) => total + file[side], 0);
  const jumpTo = (index: number): void => {
    const details = document.getElementById(prefix + index);
    details?.setAttribute("open", "");
    details?.scrollIntoView();
  };
  return (
    <>
      {stats && (
        <div className="card index">
          <p className="action">
            <b className="grows">{label("filesChanged", all.length)}</b>
            <Counts added={sum("added")} removed={sum("removed")} />
          </p>
          {files.map((file, index) => (
            <button key={file.path} type="button" className="file" onClick={(): void => jumpTo(index)}>
              <FileHeading file={file} />
            </button>
          ))}
          {all.length > count && (
            <button type="button" className="file" onClick={(): void => setCount(count * 3)}>
              {label("moreOf", all.length - count)}
            </button>
          )}
        </div>
      )}
      {files.map((file, index) => (
        <FileChange key={file.path} id={prefix + index} file={file} startsOpen={index < OPEN_FILES} />
      ))}
    </>
  );
}

/** A file with no lines to show gets only its heading. */
function FileChange({ id, file, startsOpen }: { id: string; file: FileDiff; startsOpen: boolean }): ReactNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const isSymlink = file.facts.some(({ kind }) => kind === "link");
  return (
    <details id={id} className="card" open={isOpen} onToggle={({ currentTarget }): void => setOpen(currentTarget.open)}>
      <summary className="file">
        <FileHeading file={file} />
      </summary>
      {isOpen && file.lines.length > 0 && <DiffLines lines={file.lines} isSymlink={isSymlink} />}
    </details>
  );
}

function FileHeading({ file }: { file: FileDiff }): ReactNode {
  const { say, label } = useWords();
  const { path, kind, facts } = file;
  return (
    <>
      <Chip tone={KIND_TONES[kind]}>{label(`file.${kind === "no_kind" ? "modified" : kind}`)}</Chip>
      <span className="named">
        <code>{escapeInvisibleCharacters(path).replaceAll("\n", "‹0a›")}</code>{" "}
        <span className="quiet">{facts.map((fact) => describeFileFact(say, fact)).join(" · ")}</span>
      </span>
      <Counts {...file} />
    </>
  );
}

function Counts({ added, removed }: Pick<FileStat, "added" | "removed">): ReactNode {
  if (added + removed === 0) return null;
  return (
    <code className="counts">
      <span className="good">+{added}</span> <span className="bad">−{removed}</span>
    </code>
  );
}
