// Decodes a terminal's input into keys, text and pastes.
import { emitKeypressEvents, type Interface, type Key as Keypress } from "node:readline";
import { PassThrough } from "node:stream";

/** `name` is "text", "paste", or a key with its modifiers, such as "ctrl+a" or "shift+tab". */
export interface Key {
  name: string;
  text: string;
}

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** An escape byte with nothing after it for this long is treated as the Esc key. */
const ESCAPE_TIMEOUT_MS = 40;
/** Without bracketed paste, a paste is detected as a "burst": one read with several lines, or more text than this. */
const BURST_CHARS = 256;
/** Text that follows a burst within this time belongs to the same paste. */
const BURST_MS = 40;
/** A bracketed paste is closed after this long without input, in case its end marker was lost. */
const PASTE_TIMEOUT_MS = 3000;
const ONLY_TEXT = /^(?:[\t\r\n]|\P{Cc})+$/u;
/** Node reads two quick presses of Esc as one key. */
const TWO_ESCAPES = "\x1b\x1b";
/** Key names for the sequences that Node's readline does not name, or names wrongly. */
const SEQUENCES: Record<string, string> = {
  "\n": "newline",
  "\x1b\r": "newline",
  "\x1b[13;2u": "newline",
  "\x1f": "ctrl+_",
};

/** Returns a function to call with each chunk that is read from the terminal. */
export function createKeyReader(onKey: (key: Key) => void): (chunk: string) => void {
  const decoder = new KeyDecoder(onKey);
  return (chunk): void => decoder.read(chunk);
}

class KeyDecoder {
  readonly #onKey: (key: Key) => void;
  /** Node's readline turns the data on this stream into keypress events. */
  readonly #readline = new PassThrough();
  /** The text so far of a bracketed paste that has not ended. */
  #paste: string | undefined;
  #pasteTimer: NodeJS.Timeout | undefined;
  #burstAtMs = 0;
  /** How many characters readline has been given and has not yet reported. */
  #undecodedChars = 0;
  /** True if the last key was a lone Esc. */
  #isAfterEscape = false;

  constructor(onKey: (key: Key) => void) {
    this.#onKey = onKey;
    emitKeypressEvents(this.#readline, { escapeCodeTimeout: ESCAPE_TIMEOUT_MS } as unknown as Interface);
    this.#readline.on("keypress", (_: unknown, keypress: Keypress) => this.#handleKeypress(keypress));
  }

  read(received: string): void {
    // If a paste's start marker was split after its escape byte, that byte was read as the Esc key, so restore it.
    const lacksEscape = this.#isAfterEscape && received.startsWith(PASTE_START.slice(1));
    const chunk = lacksEscape ? `\x1b${received}` : received;
    const isOnlyText = this.#paste === undefined && this.#undecodedChars === 0 && ONLY_TEXT.test(chunk);
    if (isOnlyText && this.#isBurst(chunk)) {
      this.#onKey({ name: "paste", text: chunk });
      this.#burstAtMs = Date.now();
    } else if (isOnlyText && !/[\t\r\n]/.test(chunk)) this.#onKey({ name: "text", text: chunk });
    else this.#decode(chunk);
  }

  #isBurst(chunk: string): boolean {
    return chunk.length > BURST_CHARS || /[\r\n]./s.test(chunk) || Date.now() - this.#burstAtMs < BURST_MS;
  }

  #decode(chunk: string): void {
    this.#undecodedChars += chunk.length;
    this.#readline.emit("data", chunk);
    clearTimeout(this.#pasteTimer);
    if (this.#paste !== undefined) this.#pasteTimer = setTimeout(() => this.#endPaste(), PASTE_TIMEOUT_MS).unref();
  }

  #handleKeypress(keypress: Keypress): void {
    const { sequence = "" } = keypress;
    this.#undecodedChars -= sequence.length;
    this.#isAfterEscape = sequence === "\x1b" && this.#paste === undefined;
    if (this.#paste !== undefined) {
      this.#paste += sequence;
      if (sequence.endsWith("~") && this.#paste.endsWith(PASTE_END)) this.#endPaste();
    } else if (sequence === PASTE_START) this.#paste = "";
    else if (sequence === TWO_ESCAPES) {
      this.#onKey({ name: "escape", text: "" });
      this.#onKey({ name: "escape", text: "" });
    } else if (!/\p{Cc}/u.test(sequence)) this.#onKey({ name: "text", text: sequence });
    else this.#onKey({ name: SEQUENCES[sequence] ?? nameKey(keypress), text: "" });
  }

  #endPaste(): void {
    const text = this.#paste?.replace(PASTE_END, "") ?? "";
    this.#paste = undefined;
    clearTimeout(this.#pasteTimer);
    this.#onKey({ name: "paste", text });
  }
}

function nameKey({ name, ctrl, meta, shift }: Keypress): string {
  // Node reports the Esc key with `meta` set.
  if (name === "escape") return name;
  return [ctrl && "ctrl", meta && "alt", shift && "shift", name].filter(Boolean).join("+");
}
