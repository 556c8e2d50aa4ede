// A terminal's input as keys, text and pastes.
import { emitKeypressEvents, type Interface, type Key as Keypress } from "node:readline";
import { PassThrough } from "node:stream";

/** `name` is "text", "paste", or a key with its modifiers, such as "ctrl+a" or "shift+tab". */
export interface Key {
  name: string;
  text: string;
}

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** An escape that nothing follows for this long is the Esc key. */
const ESCAPE_MS = 40;
/** Without brackets, a paste shows by its speed: several lines or much text at once, and what follows within this. */
const BURST_MS = 40;
const BURST_CHARS = 256;
const UNENDED_PASTE_MS = 3000;
const ONLY_TEXT = /^(?:[\t\r\n]|\P{Cc})+$/u;
/** Node reads two quick presses of Esc as one key. */
const TWO_ESCAPES = "\x1b\x1b";
/** What Node does not name, or names as something else. */
const SEQUENCES: Record<string, string> = {
  "\n": "newline",
  "\x1b\r": "newline",
  "\x1b[13;2u": "newline",
  "\x1f": "ctrl+_",
};

/** Returns the function that takes what was read. */
export function keyReader(onKey: (key: Key) => void): (chunk: string) => void {
  const decoder = new PassThrough();
  let paste: string | undefined;
  let unended: NodeJS.Timeout | undefined;
  let burstAtMs = 0;
  let undecoded = 0;
  let afterEscape = false;
  const endPaste = (): void => {
    const text = paste?.replace(PASTE_END, "") ?? "";
    paste = undefined;
    clearTimeout(unended);
    onKey({ name: "paste", text });
  };
  emitKeypressEvents(decoder, { escapeCodeTimeout: ESCAPE_MS } as unknown as Interface);
  decoder.on("keypress", (_: unknown, { sequence = "", name, ctrl, meta, shift }: Keypress) => {
    undecoded -= sequence.length;
    afterEscape = sequence === "\x1b" && paste === undefined;
    if (paste !== undefined) {
      paste += sequence;
      if (sequence.endsWith("~") && paste.endsWith(PASTE_END)) endPaste();
    } else if (sequence === PASTE_START) paste = "";
    else if (sequence === TWO_ESCAPES) for (const _ of sequence) onKey({ name: "escape", text: "" });
    else if (!/\p{Cc}/u.test(sequence)) onKey({ name: "text", text: sequence });
    else {
      const modifiers = name === "escape" ? [] : [ctrl && "ctrl", meta && "alt", shift && "shift"];
      onKey({ name: SEQUENCES[sequence] ?? [...modifiers, name].filter(Boolean).join("+"), text: "" });
    }
  });
  return (read): void => {
    const chunk = afterEscape && read.startsWith(PASTE_START.slice(1)) ? `\x1b${read}` : read;
    const text = paste === undefined && undecoded === 0 && ONLY_TEXT.test(chunk);
    const burst = text && (chunk.length > BURST_CHARS || /[\r\n]./s.test(chunk) || Date.now() - burstAtMs < BURST_MS);
    if (burst || (text && !/[\t\r\n]/.test(chunk))) {
      onKey({ name: burst ? "paste" : "text", text: chunk });
      if (burst) burstAtMs = Date.now();
      return;
    }
    undecoded += chunk.length;
    decoder.emit("data", chunk);
    clearTimeout(unended);
    if (paste !== undefined) unended = setTimeout(endPaste, UNENDED_PASTE_MS).unref();
  };
}
