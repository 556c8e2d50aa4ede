// Converts PDF, docx and notebooks to Markdown. They are untrusted, so each is converted in a process of its own.
import { fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { ARTIFACT_SCHEME, type Artifacts } from "../base/artifacts.ts";
import { DOCUMENT_TIMEOUT_MS, MAX_CONVERSIONS, MAX_DOCUMENT_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import type { ConversionJob, ConversionReply, Converted, DocumentKind } from "./convert/job.ts";

/** The number of leading bytes that `detectDocumentKind` needs. */
export const DOCUMENT_START_BYTES = 16_384;
const PDF_HEADER_BYTES = 1024;
const ZIP = "PK\x03\x04";
/** Matches the 30-byte ZIP header of an entry in the `word/` folder. */
const WORD_ENTRY = new RegExp(`${ZIP}.{26}word/`, "s");
/** The magic number of an OLE compound file, which is the container of .doc and of an encrypted docx. */
const COMPOUND_FILE = "\xd0\xcf\x11\xe0";

const limitConversions = pLimit(MAX_CONVERSIONS);

/** Detects the kind by magic number. The file's name is used only where the content is ambiguous. */
export function detectDocumentKind(name: string, bytes: Buffer): DocumentKind | undefined {
  const magic = bytes.toString("latin1", 0, 5);
  if (magic === "%PDF-" || (/\.pdf$/i.test(name) && bytes.subarray(0, PDF_HEADER_BYTES).includes("%PDF-"))) {
    return "pdf";
  }
  if (magic.startsWith(ZIP) && WORD_ENTRY.test(bytes.toString("latin1", 0, DOCUMENT_START_BYTES))) return "docx";
  if ((magic.startsWith(ZIP) || magic.startsWith(COMPOUND_FILE)) && /\.docx?$/i.test(name)) return "docx";
  return isNotebook(name) && bytes.length > 0 ? "notebook" : undefined;
}

export function isNotebook(name: string): boolean {
  return /\.ipynb$/i.test(name);
}

export function checkDocumentSize(bytes: number): void {
  if (bytes > MAX_DOCUMENT_BYTES) {
    throw new ToolFailure("FILE_TOO_LARGE", `A document may have at most ${MAX_DOCUMENT_BYTES} bytes.`);
  }
}

export async function convertDocument(
  kind: DocumentKind,
  bytes: Buffer,
  pages: string | undefined,
  signal?: AbortSignal,
): Promise<Converted> {
  checkDocumentSize(bytes.length);
  const job = { kind, bytes, ...parsePageRange(pages || "1-") };
  const answer = await limitConversions(() => convertInChild(job, signal));
  if ("code" in answer) throw new ToolFailure(answer.code, answer.message);
  return answer;
}

/**
 * Converts a downloaded or attached document. If it has too many pages for one conversion, it is stored as an artifact,
 * so that the model can `read` the rest.
 */
export async function convertWithOverflow(
  kind: DocumentKind,
  bytes: Buffer,
  artifacts: Artifacts,
  signal?: AbortSignal,
): Promise<string> {
  const { text, rest } = await convertDocument(kind, bytes, undefined, signal);
  if (!rest) return text;
  return `[for pages="${rest}", read ${ARTIFACT_SCHEME}${artifacts.putDurably(bytes)}]\n${text}`;
}

function parsePageRange(pages: string): Pick<ConversionJob, "first" | "last"> {
  const [, from, dash, to] = /^\s*(\d+)\s*(?:([-–])\s*(\d*)\s*)?$/.exec(pages) ?? [];
  const first = Number(from);
  const last = Number(dash ? to || Infinity : from);
  if (first >= 1 && last >= first) return { first, last };
  throw new ToolFailure("INVALID_ARGUMENTS", 'pages is one number or one range, from 1: "3", "2-5" or "4-".');
}

function convertInChild(job: ConversionJob, signal: AbortSignal | undefined): Promise<ConversionReply> {
  signal?.throwIfAborted();
  // The build bundles convert/main.ts as converter.cjs.
  const child = fork(fileURLToPath(new URL("./converter.cjs", import.meta.url)), {
    execArgv: ["--disallow-code-generation-from-strings"],
    env: {},
    stdio: ["ignore", "ignore", "ignore", "ipc"],
    serialization: "advanced",
    timeout: DOCUMENT_TIMEOUT_MS,
    killSignal: "SIGKILL",
    signal,
  });
  return new Promise<ConversionReply>((resolve, reject) => {
    const advice = job.kind === "pdf" ? " Try fewer pages." : "";
    child.on("message", resolve).on("error", reject);
    child.on("close", () => {
      if (child.killed) {
        resolve({
          code: "TIMEOUT",
          message: `The document was not converted within ${DOCUMENT_TIMEOUT_MS} ms.${advice}`,
        });
      } else {
        resolve({ code: "BAD_DOCUMENT", message: `The converter crashed on this document.${advice}` });
      }
    });
    // If the job cannot be sent, the child has died, and "close" reports that.
    child.send(job, () => {});
  }).finally(() => child.kill("SIGKILL"));
}
