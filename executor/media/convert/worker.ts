// The converter's thread. Each library is given bytes, and no path or URL.
import { parentPort } from "node:worker_threads";
import { messageOf } from "../../../proto/sys/errors.ts";
import { MAX_DOCUMENT_CHARS } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import type { Answer, Converted, DocumentKind, Job } from "./job.ts";

const CONVERTERS: Record<DocumentKind, () => Promise<{ convert(job: Job): Promise<Converted> | Converted }>> = {
  pdf: () => import("./pdf.ts"),
  docx: () => import("./docx.ts"),
  notebook: () => import("./notebook.ts"),
};

async function answer(job: Job): Promise<Answer> {
  const { convert } = await CONVERTERS[job.kind]();
  try {
    const converted = await convert(job);
    if (converted.text.length <= MAX_DOCUMENT_CHARS) return { ...converted, text: converted.text.toWellFormed() };
    return { code: "FILE_TOO_LARGE", message: `The document has over ${MAX_DOCUMENT_CHARS} characters of text.` };
  } catch (error) {
    if (error instanceof ToolFailure) return { code: error.result.code, message: error.message };
    return { code: "BAD_DOCUMENT", message: `This ${job.kind} file is damaged: ${messageOf(error)}` };
  }
}

parentPort?.on("message", async (job: Job) => parentPort?.postMessage(await answer(job)));
