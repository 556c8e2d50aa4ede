// What the composer takes from outside the terminal: dropped files, the clipboard and an editor.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { MAX_ATTACHED_BYTES } from "../../client/attachments.ts";
import type { Environment } from "../../supervisor/home.ts";

const CLIPBOARDS = [
  ["pngpaste", "-"],
  ["wl-paste", "--type", "image/png"],
  ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
];
const CLIPBOARD_TIMEOUT_MS = 3000;
const MAX_DROP_CHARS = 16_000;
const WORD = /'([^']*)'|"([^"]*)"|((?:\\.|[^\s\\])+)/g;

/** A terminal types a dropped file's path: quoted, escaped, as it is, or as a URL. Nothing, unless all are images. */
export function findDroppedImages(text: string): string[] {
  if (text.length > MAX_DROP_CHARS || !/^\s*['"]?(\/|file:)/.test(text)) return [];
  const words = [...text.matchAll(WORD)].map(
    ([, single, double, bare]) => single ?? double ?? bare?.replace(/\\(.)/g, "$1") ?? "",
  );
  return [[text.trim()], words].map((each) => each.map(imageAt)).find((paths) => paths.every(Boolean)) ?? [];
}

function imageAt(word: string): string {
  try {
    const path = word.startsWith("file:") ? fileURLToPath(word) : word;
    return /^\/.*\.(png|jpe?g|gif|webp)$/i.test(path) && statSync(path).isFile() ? path : "";
  } catch {
    return "";
  }
}

export async function readClipboardImage(env: Environment): Promise<Buffer | undefined> {
  const options = { env, encoding: "buffer", maxBuffer: MAX_ATTACHED_BYTES, timeout: CLIPBOARD_TIMEOUT_MS } as const;
  for (const [program = "", ...args] of CLIPBOARDS) {
    const { stdout } = await promisify(execFile)(program, args, options).catch(() => ({ stdout: undefined }));
    if (stdout?.subarray(1, 4).toString() === "PNG") return stdout;
  }
  return undefined;
}

/** Nothing, if the editor fails. It has the terminal until it ends. */
export async function editInEditor(text: string, env: Environment): Promise<string | undefined> {
  const directory = mkdtempSync(join(tmpdir(), "qi-draft-"));
  const path = join(directory, "prompt.md");
  try {
    writeFileSync(path, text);
    // As for git, the variable is a command line.
    const editor = spawn("/bin/sh", ["-c", `${env.VISUAL || env.EDITOR || "vi"} "$1"`, "sh", path], {
      env,
      stdio: "inherit",
    });
    const [code] = await once(editor, "exit");
    return code === 0 ? new TextDecoder().decode(readFileSync(path)).replace(/\r?\n$/, "") : undefined;
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}
