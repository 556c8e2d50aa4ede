// What is live, from top to bottom: the streaming text, what the Run is doing, a form or the composer, and the status.

import { renderToString } from "ink";
import type { ReactElement } from "react";
import { asKind, isUserOperation } from "../../../../proto/domain/run-kinds.ts";
import type { Preview } from "../../../../proto/gen/qi/v1/types.ts";
import { compact, dollars, duration, oneLine, plain, SPINNER } from "../../../view/text.ts";
import type { Timeline } from "../../../view/timeline.ts";
import { isOpen, todoLines } from "../../../view/todos.ts";
import type { Phrase } from "../../../view/words.ts";
import type { Composer } from "../composer.ts";
import { graphemes } from "../draft.ts";
import type { Panel } from "../panel.ts";
import type { Frame } from "../screen.ts";
import type { Message, Option } from "../surface.ts";
import { actionLine, childLine, drawEntry } from "./entries.ts";
import { markdown } from "./markdown.ts";
import { Bar, List } from "./parts.tsx";
import { type Pen, widthOf } from "./pen.ts";
import { layOut } from "./typing.ts";

export interface Scene {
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

export class Framer {
  /** A key changes one part, so the others are kept as they were last drawn. */
  readonly #kept = new Map<unknown, { key: string; lines: string[] }>();
  #widths = new Map<string, number>();

  draw(pen: Pen, scene: Scene): Frame {
    const { panel, composer, live } = scene;
    const height = Math.max(pen.style.rows - 1, 1);
    const typing = !panel || (!scene.listening && composer.draft.text !== "");
    const draft = typing ? this.#composer(pen, scene, panel ? 3 : height) : undefined;
    const form =
      panel && this.#panel(pen, panel, height - 1 - (draft ? draft.lines.length + 1 : 0), scene.listening, typing);
    const middle = stacked(form, draft);
    const menu = typing && composer.menu;
    const below = menu
      ? this.#list(pen, menu.options, menu.selected, height - middle.lines.length - 1, false)
      : panel
        ? []
        : this.#status(pen, scene);
    const room = height - middle.lines.length - below.length - 1;
    const above = live && !panel ? this.#live(pen, live, scene.queue, room) : [];
    const all = [...above, "", ...middle.lines, ...below];
    const focus = above.length + 1 + (middle.cursor?.row ?? middle.lines.length - 1);
    const top = Math.max(focus + 1 - height, 0);
    const lines = all.slice(top, top + height);
    const widths = lines.map((line) => this.#widths.get(line) ?? widthOf(line));
    this.#widths = new Map(lines.map((line, index) => [line, widths[index] ?? 0]));
    return { lines, widths, cursor: middle.cursor && { ...middle.cursor, row: focus - top } };
  }

  #keep(pen: Pen, part: unknown, inputs: unknown, draw: () => string[]): string[] {
    const key = JSON.stringify([pen.style, inputs]);
    const kept = this.#kept.get(part);
    const lines = kept?.key === key ? kept.lines : draw();
    this.#kept.set(part, { key, lines });
    return lines;
  }

  #ink(pen: Pen, element: ReactElement): string[] {
    return this.#keep(pen, element.type, element.props, () =>
      renderToString(element, { columns: pen.width })
        .split("\n")
        .map((line) => pen.clip(line)),
    );
  }

  #live(
    pen: Pen,
    { timeline, elapsedMs, spin, stopping, canCancel, previews }: NonNullable<Scene["live"]>,
    queue: readonly Message[],
    room: number,
  ): string[] {
    const { preview, phase = "working", actions } = timeline;
    const mark = pen.in("accent", SPINNER[spin % SPINNER.length] ?? "");
    const running = [...actions.open.values()].filter(({ startedAtMs }) => startedAtMs).slice(0, MAX_RUNNING);
    const compacts = preview?.kind === "summary" || asKind(timeline.run, "compact");
    const todos =
      timeline.todos.some(isOpen) && !isUserOperation(timeline.run)
        ? todoLines(timeline.todos, Math.min(MAX_TODOS, Math.floor(room / 3)))
        : [];
    const word = stopping ? "stopping" : preview?.kind === "answer" ? "answering" : compacts ? "compacting" : phase;
    const facts = [duration(elapsedMs).replace(/\.\d/, ""), ...(canCancel ? [pen.say("escCancels")] : [])];
    const doing = `${mark} ${pen.say(word)} ${pen.in("quiet", facts.join(" · "))}`;
    const queued = [
      ...queue.slice(0, MAX_QUEUED).map(({ text }) => pen.say("queued", oneLine(text))),
      ...(queue.length > MAX_QUEUED ? [pen.say("moreQueued", queue.length - MAX_QUEUED)] : []),
    ];
    const actionLines = [
      ...running.map((action) => actionLine(pen, action, pen.in("accent", "▸"))),
      ...[...timeline.children].map(([id, child]) =>
        childLine(pen, mark, id, child.task, doingOf(pen, child.timeline)),
      ),
    ];
    const last = [
      "",
      pen.clip(doing),
      ...todos.map(({ tone, text }) => pen.in(tone, pen.clip(text))),
      ...queued.map((line) => pen.in("quiet", pen.clip(`  ${line}`))),
    ];
    const most =
      preview?.kind === "answer" ? Math.min(MAX_STRIP_ROWS, Math.floor(pen.style.rows / 3)) : MAX_QUIET_STRIP_ROWS;
    const rows = Math.min(most, room - actionLines.length - last.length - 1);
    const shown = preview && previews && rows > 0;
    const strip = shown
      ? this.#keep(pen, "strip", [preview.text.slice(-MAX_STRIP_CHARS), rows], () => streaming(pen, preview, rows))
      : [];
    return room > 0 ? [...actionLines, ...strip, ...last].slice(-room) : [];
  }

  #composer(pen: Pen, { composer: { draft, images }, live }: Scene, height: number): Part {
    const { rows, cursor, clipped } = layOut(draft, pen.width - 3, Math.max(Math.floor(height * 0.4), 1));
    const lead = pen.in(draft.text.startsWith("!") ? "caution" : "accent", "❯");
    const hint = draft.text
      ? ""
      : pen.in("quiet", pen.clip(pen.say(live ? "placeholderBusy" : "placeholder"), pen.width - 2));
    const lineOf = (end: number): number => draft.text.slice(0, end).split("\n").length;
    const notes = [
      ...(clipped ? [pen.say("draftLines", lineOf(draft.cursor), lineOf(draft.text.length))] : []),
      ...(images.length > 0
        ? [`${pen.say("images", images.length)}: ${oneLine(images.map(({ name }) => name).join(", "))}`]
        : []),
    ];
    return {
      lines: [
        ...rows.map((row, index) => `${index === 0 ? lead : " "} ${row}${hint}`),
        ...notes.map((note) => pen.in("quiet", pen.clip(`  ${note}`))),
      ],
      cursor: { ...cursor, column: cursor.column + 2 },
    };
  }

  #status(pen: Pen, { status: { model, mode, sandbox, marks, window, used, costUsd }, quitting }: Scene): string[] {
    const context = window
      ? pen.say("contextShare", Math.ceil((100 * used) / window))
      : pen.say("contextTokens", compact(used));
    const right = pen.in("quiet", `${context} · ${costUsd === undefined ? pen.say("costUnknown") : dollars(costUsd)}`);
    const left = [
      pen.in(mode === "agent" ? "accent" : "caution", pen.say(mode)),
      ...marks.map((mark) => pen.in("caution", pen.say(...mark))),
      pen.in(sandbox === "host" ? "bad" : "quiet", pen.say(sandbox)),
      pen.in("quiet", oneLine(model ?? pen.say("noModel"))),
    ].join(pen.in("quiet", " · "));
    const roomy = pen.width > 2 * widthOf(right);
    return ["", ...this.#ink(pen, <Bar left={quitting ? pen.say("quitAgain") : left} right={roomy ? right : ""} />)];
  }

  #panel(
    pen: Pen,
    { form, draft, options, selected }: Panel,
    height: number,
    listening: boolean,
    typing: boolean,
  ): Part {
    const choice = "options" in form ? form : undefined;
    const head = this.#keep(pen, "head", [form.title, form.body], () => {
      const body = (form.body ?? []).flatMap((entry) => drawEntry(pen, entry));
      const title = pen.wrap(pen.in("strong", oneLine(form.title, 600)), `${pen.in("accent", "◆")} `);
      return [...title, ...(body.length > 0 ? ["", ...body, ""] : [])];
    });
    const hint = pen.in(
      "quiet",
      pen.clip(
        `  ${typing ? pen.say("draftHint") : (form.hint ?? pen.say(choice ? (choice.searchable ? "searchHint" : "chooseHint") : "fieldHint"))}`,
      ),
    );
    const hide = (text: string): string => "•".repeat(graphemes(text).length);
    const hidden = "masked" in form &&
      form.masked && { text: hide(draft.text), cursor: hide(draft.text.slice(0, draft.cursor)).length };
    const typed = choice && !choice.searchable ? undefined : layOut(hidden || draft, pen.width - 5, 3);
    const field = (typed?.rows ?? []).map(
      (row, index) => `  ${index === 0 ? pen.in("accent", choice ? "/" : "❯") : " "} ${row}`,
    );
    const room = Math.max(height - head.length - field.length - 1, Math.min(height - 1, 4));
    const list = !choice
      ? []
      : options.length > 0
        ? this.#list(pen, options, listening ? selected : -1, room, !choice.searchable)
        : [pen.in("quiet", `    ${pen.say("noMatch")}`)];
    return {
      lines: [...head, ...field, ...list, hint],
      cursor: typed && { row: head.length + typed.cursor.row, column: typed.cursor.column + 4 },
    };
  }

  #list(pen: Pen, options: readonly Option[], selected: number, room: number, numbered: boolean): string[] {
    const most = Math.max(Math.min(room, MAX_LIST_ROWS), 1);
    const count = options.length > most ? Math.max(most - 1, 1) : most;
    const top = Math.max(Math.min(selected - Math.floor(count / 2), options.length - count), 0);
    const rows = options.slice(top, top + count).map(({ label, detail = "" }, index) => {
      const [at, own] = [top + index, top + index === selected];
      const number = numbered ? `${at < 9 ? `${at + 1}.` : "  "} ` : "";
      const emphasis = (text: string): string => (own ? pen.in("accent", text) : text);
      return {
        id: at,
        lead: emphasis(`  ${own ? "›" : " "} ${number}`),
        label: emphasis(oneLine(label, 300)),
        detail: pen.in("quiet", oneLine(detail, 300)),
      };
    });
    const widest = (pick: "label" | "detail"): number =>
      Math.max(...rows.map((row) => (row.detail ? widthOf(row[pick]) : 0)));
    const labelWidth = Math.min(
      widest("label"),
      Math.max(pen.width - widest("detail") - 9, Math.floor(pen.width * 0.45)),
    );
    const position =
      options.length > count && most > 1 ? [pen.in("quiet", `    ${selected + 1}/${options.length}`)] : [];
    return [...this.#ink(pen, <List rows={rows} labelWidth={labelWidth} />), ...position];
  }
}

function doingOf(pen: Pen, { actions, phase = "working" }: Timeline): string {
  const action = [...actions.open.values()].find(({ startedAtMs }) => startedAtMs);
  return action ? oneLine(`${action.tool} ${action.prepared?.summary ?? ""}`, 60) : pen.say(phase);
}

function stacked(upper: Part | undefined, lower: Part | undefined): Part {
  if (!upper || !lower?.cursor) return upper ?? lower ?? { lines: [] };
  return {
    lines: [...upper.lines, "", ...lower.lines],
    cursor: { ...lower.cursor, row: upper.lines.length + 1 + lower.cursor.row },
  };
}

/** The last rows of what is streaming. */
function streaming(pen: Pen, { kind, text }: Preview, rows: number): string[] {
  const lines = text.trimEnd().split(/\r\n|[\r\n]/);
  const tail = plain(lines.slice(-rows).join("\n").slice(-MAX_STRIP_CHARS).toWellFormed());
  if (kind !== "answer") {
    const lead = kind === "output" ? "  │ " : "  ";
    return pen
      .wrap(tail, lead, lead, kind === "output")
      .slice(-rows)
      .map((line) => pen.in("quiet", line));
  }
  const fences = lines.slice(0, -rows).filter((line) => /^\s*```/.test(line));
  const opening = fences.length % 2 === 1 ? `${plain(fences.at(-1) ?? "").trim()}\n` : "";
  return [
    "",
    ...markdown(pen.inset(2), opening + tail, STRIP_PARSE_MS)
      .slice(-rows)
      .map((line) => `  ${line}`),
  ];
}
