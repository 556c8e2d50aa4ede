// The converter's thread. Each library is given bytes, and no path or URL.
import { parentPort } from "node:worker_threads";
import { messageOf } from "../../../proto/sys/errors.ts";
import { MAX_DOCUMENT_CHARS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import type { ConversionJob, ConversionReply, Converted, DocumentKind } from "./job.ts";

const CONVERTERS: Record<DocumentKind, () => Promise<{ convert(job: ConversionJob): Promise<Converted> | Converted }>> =
  {
    pdf: () => import("./pdf.ts"),
    docx: () => import("./docx.ts"),
    notebook: () => import("./notebook.ts"),
  };

async function runJob(job: ConversionJob): Promise<ConversionReply> {
  const { convert } = await CONVERTERS[job.kind]();
  try {
    const converted = await convert(job);
    if (converted.text.length <= MAX_DOCUMENT_CHARS) return { ...converted, text: converted.text.toWellFormed() };
    return { code: "FILE_TOO_LARGE", message: `The document has over ${MAX_DOCUMENT_CHARS} characters of text.` };
  } catch (error) {
    if (error instanceof ToolFailure) return { code: error.result.code, message: error.message };
    // The parsing libraries throw TypeErrors on damaged files too, so a TypeError is not treated as a bug here.
    return { code: "BAD_DOCUMENT", message: `This ${job.kind} file is damaged: ${messageOf(error)}` };
  }
}

parentPort?.on("message", async (job: ConversionJob) => parentPort?.postMessage(await runJob(job)));
