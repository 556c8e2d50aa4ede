// Desktop integration for the input box: drag-and-drop files, clipboard images and the external editor.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { MAX_ATTACHED_BYTES } from "../../client/attachments.ts";
import type { Environment } from "../../supervisor/home.ts";

const CLIPBOARD_COMMANDS = [
  ["pngpaste", "-"],
  ["wl-paste", "--type", "image/png"],
  ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
];
const CLIPBOARD_TIMEOUT_MS = 3000;
const MAX_DROP_CHARS = 16_000;
const SHELL_WORD = /'([^']*)'|"([^"]*)"|((?:\\.|[^\s\\])+)/g;

/**
 * Terminals insert a dropped file's path in different forms: quoted, escaped, raw or as a file URL. Returns the paths
 * in the text if all of them are image files, and otherwise an empty list.
 */
export function findDroppedImages(text: string): string[] {
  if (text.length > MAX_DROP_CHARS || !/^\s*['"]?(\/|file:)/.test(text)) return [];
  const wholePath = toImagePath(text.trim());
  if (wholePath) return [wholePath];
  const paths = splitShellWords(text).map(toImagePath);
  return paths.every(Boolean) ? paths : [];
}

function splitShellWords(text: string): string[] {
  return [...text.matchAll(SHELL_WORD)].map(
    ([, singleQuoted, doubleQuoted, bare]) => singleQuoted ?? doubleQuoted ?? bare?.replace(/\\(.)/g, "$1") ?? "",
  );
}

/** Returns an empty string unless the word is the path or URL of an image file that exists. */
function toImagePath(word: string): string {
  try {
    const path = word.startsWith("file:") ? fileURLToPath(word) : word;
    return /^\/.*\.(png|jpe?g|gif|webp)$/i.test(path) && statSync(path).isFile() ? path : "";
  } catch {
    return "";
  }
}

export async function readClipboardImage(env: Environment): Promise<Buffer | undefined> {
  const options = { env, encoding: "buffer", maxBuffer: MAX_ATTACHED_BYTES, timeout: CLIPBOARD_TIMEOUT_MS } as const;
  for (const [program = "", ...args] of CLIPBOARD_COMMANDS) {
    const { stdout } = await promisify(execFile)(program, args, options).catch(() => ({ stdout: undefined }));
    if (stdout?.subarray(1, 4).toString() === "PNG") return stdout;
  }
  return undefined;
}

/** Returns the edited text, or undefined if the editor fails. The editor owns the terminal until it exits. */
export async function editInEditor(text: string, env: Environment): Promise<string | undefined> {
  const directory = mkdtempSync(join(tmpdir(), "qi-draft-"));
  const path = join(directory, "prompt.md");
  try {
    writeFileSync(path, text);
    // As in git, $VISUAL and $EDITOR may include arguments, so the editor is run through a shell.
    const commandLine = `${env.VISUAL || env.EDITOR || "vi"} "$1"`;
    const editor = spawn("/bin/sh", ["-c", commandLine, "sh", path], { env, stdio: "inherit" });
    const [code] = await once(editor, "exit");
    return code === 0 ? new TextDecoder().decode(readFileSync(path)).replace(/\r?\n$/, "") : undefined;
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}
