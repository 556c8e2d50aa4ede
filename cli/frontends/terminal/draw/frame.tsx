// What is live, from top to bottom: the streaming text, what the Run is doing, a form or the composer, and the status.

import { renderToString } from "ink";
import type { ReactElement } from "react";
import { asKind, isUserOperation } from "../../../../proto/domain/run-kinds.ts";
import type { Preview } from "../../../../proto/gen/qi/v1/types.ts";
import { abbreviateNumber, dollars, duration, oneLine, plain, SPINNER } from "../../../view/text.ts";
import type { Timeline } from "../../../view/timeline.ts";
import { isOpen, todoLines } from "../../../view/todos.ts";
import type { Phrase } from "../../../view/words/index.ts";
import type { Composer } from "../composer.ts";
import { graphemes } from "../draft.ts";
import type { Panel } from "../panel.ts";
import type { Frame } from "../screen.ts";
import type { Message, Option } from "../ui.ts";
import { layOutDraft } from "./draft-layout.ts";
import { actionLine, childLine, drawEntry } from "./entries.ts";
import { type Formatter, widthOf } from "./formatter.ts";
import { drawMarkdown } from "./markdown.ts";
import { Bar, List } from "./parts.tsx";

export interface FrameState {
  live?: {
    timeline: Timeline;
    elapsedMs: number;
    spin: number;
    stopping: boolean;
    canCancel: boolean;
    previews: boolean;
  };
  queue: readonly Message[];
  panel?: Panel;
  /** Keys go to the panel, if there is one, and not to the draft. */
  listening: boolean;
  composer: Pick<Composer, "draft" | "images" | "menu">;
  status: {
    model?: string;
    mode: "ask" | "plan" | "agent";
    sandbox: "local" | "docker" | "host";
    marks: Phrase[];
    window: number;
    used: number;
    costUsd?: number;
  };
  quitting: boolean;
}

type Part = Pick<Frame, "lines" | "cursor">;

const MAX_STRIP_ROWS = 12;
const MAX_QUIET_STRIP_ROWS = 4;
const MAX_STRIP_CHARS = 2400;
const STRIP_PARSE_MS = 40;
const MAX_LIST_ROWS = 10;
const MAX_RUNNING = 3;
const MAX_TODOS = 6;
const MAX_QUEUED = 2;

export class FrameRenderer {
  /** A key changes one part, so the others are kept as they were last drawn. */
  readonly #kept = new Map<unknown, { key: string; lines: string[] }>();
  #widths = new Map<string, number>();

  draw(formatter: Formatter, state: FrameState): Frame {
    const { panel, composer, live } = state;
    const height = Math.max(formatter.style.rows - 1, 1);
    const typing = !panel || (!state.listening && composer.draft.text !== "");
    const draft = typing ? this.#composer(formatter, state, panel ? 3 : height) : undefined;
    const form =
      panel &&
      this.#panel(formatter, panel, height - 1 - (draft ? draft.lines.length + 1 : 0), state.listening, typing);
    const middle = stacked(form, draft);
    const menu = typing && composer.menu;
    const below = menu
      ? this.#list(formatter, menu.options, menu.selected, height - middle.lines.length - 1, false)
      : panel
        ? []
        : this.#status(formatter, state);
    const room = height - middle.lines.length - below.length - 1;
    const above = live && !panel ? this.#live(formatter, live, state.queue, room) : [];
    const all = [...above, "", ...middle.lines, ...below];
    const focus = above.length + 1 + (middle.cursor?.row ?? middle.lines.length - 1);
    const top = Math.max(focus + 1 - height, 0);
    const lines = all.slice(top, top + height);
    const widths = lines.map((line) => this.#widths.get(line) ?? widthOf(line));
    this.#widths = new Map(lines.map((line, index) => [line, widths[index] ?? 0]));
    return { lines, widths, cursor: middle.cursor && { ...middle.cursor, row: focus - top } };
  }

  #keep(formatter: Formatter, part: unknown, inputs: unknown, draw: () => string[]): string[] {
    const key = JSON.stringify([formatter.style, inputs]);
    const kept = this.#kept.get(part);
    const lines = kept?.key === key ? kept.lines : draw();
    this.#kept.set(part, { key, lines });
    return lines;
  }

  #ink(formatter: Formatter, element: ReactElement): string[] {
    return this.#keep(formatter, element.type, element.props, () =>
      renderToString(element, { columns: formatter.width })
        .split("\n")
        .map((line) => formatter.clip(line)),
    );
  }

  #live(
    formatter: Formatter,
    { timeline, elapsedMs, spin, stopping, canCancel, previews }: NonNullable<FrameState["live"]>,
    queue: readonly Message[],
    room: number,
  ): string[] {
    const { preview, phase = "working", actions } = timeline;
    const mark = formatter.paint("accent", SPINNER[spin % SPINNER.length] ?? "");
    const running = [...actions.open.values()].filter(({ startedAtMs }) => startedAtMs).slice(0, MAX_RUNNING);
    const compacts = preview?.kind === "summary" || asKind(timeline.run, "compact");
    const todos =
      timeline.todos.some(isOpen) && !isUserOperation(timeline.run)
        ? todoLines(timeline.todos, Math.min(MAX_TODOS, Math.floor(room / 3)))
        : [];
    const word = stopping ? "stopping" : preview?.kind === "answer" ? "answering" : compacts ? "compacting" : phase;
    const facts = [duration(elapsedMs).replace(/\.\d/, ""), ...(canCancel ? [formatter.say("escCancels")] : [])];
    const doing = `${mark} ${formatter.say(word)} ${formatter.paint("quiet", facts.join(" · "))}`;
    const queued = [
      ...queue.slice(0, MAX_QUEUED).map(({ text }) => formatter.say("queued", oneLine(text))),
      ...(queue.length > MAX_QUEUED ? [formatter.say("moreQueued", queue.length - MAX_QUEUED)] : []),
    ];
    const actionLines = [
      ...running.map((action) => actionLine(formatter, action, formatter.paint("accent", "▸"))),
      ...[...timeline.children].map(([id, child]) =>
        childLine(formatter, mark, id, child.task, doingOf(formatter, child.timeline)),
      ),
    ];
    const last = [
      "",
      formatter.clip(doing),
      ...todos.map(({ tone, text }) => formatter.paint(tone, formatter.clip(text))),
      ...queued.map((line) => formatter.paint("quiet", formatter.clip(`  ${line}`))),
    ];
    const most =
      preview?.kind === "answer"
        ? Math.min(MAX_STRIP_ROWS, Math.floor(formatter.style.rows / 3))
        : MAX_QUIET_STRIP_ROWS;
    const rows = Math.min(most, room - actionLines.length - last.length - 1);
    const shown = preview && previews && rows > 0;
    const strip = shown
      ? this.#keep(formatter, "strip", [preview.text.slice(-MAX_STRIP_CHARS), rows], () =>
          streaming(formatter, preview, rows),
        )
      : [];
    return room > 0 ? [...actionLines, ...strip, ...last].slice(-room) : [];
  }

  #composer(formatter: Formatter, { composer: { draft, images }, live }: FrameState, height: number): Part {
    const { rows, cursor, clipped } = layOutDraft(draft, formatter.width - 3, Math.max(Math.floor(height * 0.4), 1));
    const lead = formatter.paint(draft.text.startsWith("!") ? "caution" : "accent", "❯");
    const hint = draft.text
      ? ""
      : formatter.paint(
          "quiet",
          formatter.clip(formatter.say(live ? "placeholderBusy" : "placeholder"), formatter.width - 2),
        );
    const lineOf = (end: number): number => draft.text.slice(0, end).split("\n").length;
    const notes = [
      ...(clipped ? [formatter.say("draftLines", lineOf(draft.cursor), lineOf(draft.text.length))] : []),
      ...(images.length > 0
        ? [`${formatter.say("images", images.length)}: ${oneLine(images.map(({ name }) => name).join(", "))}`]
        : []),
    ];
    return {
      lines: [
        ...rows.map((row, index) => `${index === 0 ? lead : " "} ${row}${hint}`),
        ...notes.map((note) => formatter.paint("quiet", formatter.clip(`  ${note}`))),
      ],
      cursor: { ...cursor, column: cursor.column + 2 },
    };
  }

  #status(
    formatter: Formatter,
    { status: { model, mode, sandbox, marks, window, used, costUsd }, quitting }: FrameState,
  ): string[] {
    const context = window
      ? formatter.say("contextShare", Math.ceil((100 * used) / window))
      : formatter.say("contextTokens", abbreviateNumber(used));
    const right = formatter.paint(
      "quiet",
      `${context} · ${costUsd === undefined ? formatter.say("costUnknown") : dollars(costUsd)}`,
    );
    const left = [
      formatter.paint(mode === "agent" ? "accent" : "caution", formatter.say(mode)),
      ...marks.map((mark) => formatter.paint("caution", formatter.say(...mark))),
      formatter.paint(sandbox === "host" ? "bad" : "quiet", formatter.say(sandbox)),
      formatter.paint("quiet", oneLine(model ?? formatter.say("noModel"))),
    ].join(formatter.paint("quiet", " · "));
    const roomy = formatter.width > 2 * widthOf(right);
    return [
      "",
      ...this.#ink(formatter, <Bar left={quitting ? formatter.say("quitAgain") : left} right={roomy ? right : ""} />),
    ];
  }

  #panel(
    formatter: Formatter,
    { form, draft, options, selected }: Panel,
    height: number,
    listening: boolean,
    typing: boolean,
  ): Part {
    const choice = "options" in form ? form : undefined;
    const head = this.#keep(formatter, "head", [form.title, form.body], () => {
      const body = (form.body ?? []).flatMap((entry) => drawEntry(formatter, entry));
      const title = formatter.wrap(
        formatter.paint("strong", oneLine(form.title, 600)),
        `${formatter.paint("accent", "◆")} `,
      );
      return [...title, ...(body.length > 0 ? ["", ...body, ""] : [])];
    });
    const hint = formatter.paint(
      "quiet",
      formatter.clip(
        `  ${typing ? formatter.say("draftHint") : (form.hint ?? formatter.say(choice ? (choice.searchable ? "searchHint" : "chooseHint") : "fieldHint"))}`,
      ),
    );
    const hide = (text: string): string => "•".repeat(graphemes(text).length);
    const hidden = "masked" in form &&
      form.masked && { text: hide(draft.text), cursor: hide(draft.text.slice(0, draft.cursor)).length };
    const typed = choice && !choice.searchable ? undefined : layOutDraft(hidden || draft, formatter.width - 5, 3);
    const field = (typed?.rows ?? []).map(
      (row, index) => `  ${index === 0 ? formatter.paint("accent", choice ? "/" : "❯") : " "} ${row}`,
    );
    const room = Math.max(height - head.length - field.length - 1, Math.min(height - 1, 4));
    const list = !choice
      ? []
      : options.length > 0
        ? this.#list(formatter, options, listening ? selected : -1, room, !choice.searchable)
        : [formatter.paint("quiet", `    ${formatter.say("noMatch")}`)];
    return {
      lines: [...head, ...field, ...list, hint],
      cursor: typed && { row: head.length + typed.cursor.row, column: typed.cursor.column + 4 },
    };
  }

  #list(formatter: Formatter, options: readonly Option[], selected: number, room: number, numbered: boolean): string[] {
    const most = Math.max(Math.min(room, MAX_LIST_ROWS), 1);
    const count = options.length > most ? Math.max(most - 1, 1) : most;
    const top = Math.max(Math.min(selected - Math.floor(count / 2), options.length - count), 0);
    const rows = options.slice(top, top + count).map(({ label, detail = "" }, index) => {
      const at = top + index;
      const own = top + index === selected;
      const number = numbered ? `${at < 9 ? `${at + 1}.` : "  "} ` : "";
      const emphasis = (text: string): string => (own ? formatter.paint("accent", text) : text);
      return {
        id: at,
        lead: emphasis(`  ${own ? "›" : " "} ${number}`),
        label: emphasis(oneLine(label, 300)),
        detail: formatter.paint("quiet", oneLine(detail, 300)),
      };
    });
    const widest = (pick: "label" | "detail"): number =>
      Math.max(...rows.map((row) => (row.detail ? widthOf(row[pick]) : 0)));
    const labelWidth = Math.min(
      widest("label"),
      Math.max(formatter.width - widest("detail") - 9, Math.floor(formatter.width * 0.45)),
    );
    const position =
      options.length > count && most > 1 ? [formatter.paint("quiet", `    ${selected + 1}/${options.length}`)] : [];
    return [...this.#ink(formatter, <List rows={rows} labelWidth={labelWidth} />), ...position];
  }
}

function doingOf(formatter: Formatter, { actions, phase = "working" }: Timeline): string {
  const action = [...actions.open.values()].find(({ startedAtMs }) => startedAtMs);
  return action ? oneLine(`${action.tool} ${action.prepared?.summary ?? ""}`, 60) : formatter.say(phase);
}

function stacked(upper: Part | undefined, lower: Part | undefined): Part {
  if (!upper || !lower?.cursor) return upper ?? lower ?? { lines: [] };
  return {
    lines: [...upper.lines, "", ...lower.lines],
    cursor: { ...lower.cursor, row: upper.lines.length + 1 + lower.cursor.row },
  };
}

/** The last rows of what is streaming. */
function streaming(formatter: Formatter, { kind, text }: Preview, rows: number): string[] {
  const lines = text.trimEnd().split(/\r\n|[\r\n]/);
  const tail = plain(lines.slice(-rows).join("\n").slice(-MAX_STRIP_CHARS).toWellFormed());
  if (kind !== "answer") {
    const lead = kind === "output" ? "  │ " : "  ";
    return formatter
      .wrap(tail, lead, lead, kind === "output")
      .slice(-rows)
      .map((line) => formatter.paint("quiet", line));
  }
  const fences = lines.slice(0, -rows).filter((line) => /^\s*```/.test(line));
  const opening = fences.length % 2 === 1 ? `${plain(fences.at(-1) ?? "").trim()}\n` : "";
  return [
    "",
    ...drawMarkdown(formatter.inset(2), opening + tail, STRIP_PARSE_MS)
      .slice(-rows)
      .map((line) => `  ${line}`),
  ];
}
