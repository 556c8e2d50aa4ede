import { once } from "node:events";
import * as z from "zod";
import { Policy, Resource, type Result } from "../../proto/gen/qi/v1/types.ts";
import { authoritiesOf } from "../../proto/runtime/authorities.ts";
import { messageOf } from "../../proto/runtime/errors.ts";
import { maskText } from "../../proto/runtime/secrets.ts";
import { ARTIFACT_SCHEME } from "../artifacts.ts";
import { Feedback } from "../feedback.ts";
import {
  FETCH_TIMEOUT_MS,
  MAX_EDIT_BYTES,
  MAX_PAGE_BYTES,
  MAX_URL_CHARS,
  PAGE_CHARS,
  SAVE_TIMEOUT_MS,
} from "../limits.ts";
import { checkImageSize, isImage, prepareImage } from "../media/images.ts";
import { systemResolver } from "../network/addresses.ts";
import type { Download } from "../network/download.ts";
import { planRewrite, readCurrent } from "../workspace/files.ts";
import { fileResource, type Target, writable } from "../workspace/paths.ts";
import { type Context, completed, type Declared, defineTool, SystemText, type Tool } from "./tool.ts";

const ERROR_BODY_CHARS = 1000;

export const fetch: Tool = defineTool({
  name: "fetch",
  description: "Get a public web page as Markdown, an image, or other text as it is.",
  capability: "network",
  parameters: z.strictObject({
    url: z
      .string()
      .max(MAX_URL_CHARS)
      .refine((url) => /^https?:$/.test(URL.parse(url)?.protocol ?? ""), "must be a whole http or https URL"),
    map: z.boolean().optional().describe("List the site's pages under this URL instead"),
    save_to: SystemText.optional().describe("Save the raw bytes as this new file instead"),
  }),
  declare({ url: address, map, save_to }, scope): Declared {
    if (map && save_to) throw new Feedback("INVALID_ARGUMENTS", "Give map or save_to, not both.");
    const url = new URL(address);
    const target = save_to ? writable(scope, save_to) : undefined;
    const file = target ? [{ ...fileResource(target), capability: "write" } as const] : [];
    return {
      resources: [Resource.create({ kind: "host", name: url.origin }), ...file],
      summary: `${map ? "map of " : ""}${url.href}${target ? ` → ${target.shown}` : ""}`,
      run: (context): Promise<Result> =>
        withDeadline(target ? SAVE_TIMEOUT_MS : FETCH_TIMEOUT_MS, context, (signal) =>
          target ? save(url, target, { ...context, signal }) : show(url, Boolean(map), { ...context, signal }),
        ),
    };
  },
});

async function show(url: URL, map: boolean, context: Context): Promise<Result> {
  const { pageText, siteMap } = await import("../network/pages.ts");
  const page = await get(url, MAX_PAGE_BYTES, context);
  if (!map && page.status < 400 && isImage(page.bytes)) {
    checkImageSize(page.bytes.length + Number(page.cut));
    const { image, text } = await prepareImage(page.bytes, context.artifacts);
    return completed(text, { images: [image] });
  }
  const raw = map ? await siteMap(page, (each) => get(each, MAX_PAGE_BYTES, context)) : pageText(page);
  const { text, count: masked } = maskText(raw, context.scope.secrets);
  if (page.status >= 400 && !map) throw httpError(page, text.slice(0, ERROR_BODY_CHARS));
  const end = text.length <= PAGE_CHARS ? text.length : text.lastIndexOf("\n", PAGE_CHARS) + 1 || PAGE_CHARS;
  const artifact = end < text.length ? ARTIFACT_SCHEME + context.artifacts.put(Buffer.from(text)) : "";
  const shown = text.slice(0, end).toWellFormed();
  const lines = [
    page.url.href !== url.href && `[redirected to ${page.url.href}]`,
    shown || "(empty page)",
    artifact && `[${text.length} characters in all; read ${artifact} from offset=${shown.split("\n").length}]`,
    page.cut && !map && `[only the first ${MAX_PAGE_BYTES} bytes were fetched; save_to takes the whole]`,
  ];
  return completed(lines.filter(Boolean).join("\n"), { artifact, masked });
}

async function save(url: URL, target: Target, context: Context): Promise<Result> {
  if (readCurrent(target)) throw new Feedback("ALREADY_EXISTS", `${target.shown} exists. Give a new path.`);
  const page = await get(url, MAX_EDIT_BYTES, context);
  if (page.status >= 400) throw httpError(page, "");
  if (page.cut) throw new Feedback("FILE_TOO_LARGE", `Nothing was saved: it is over ${MAX_EDIT_BYTES} bytes.`);
  context.signal.throwIfAborted();
  if (writable(context.scope, target.real).real !== target.real)
    throw new Feedback("STALE_READ", `Nothing was saved: ${target.shown} now leads elsewhere.`);
  const message = `Saved ${page.bytes.length} bytes of ${page.contentType || "an unknown type"} as ${target.shown}.`;
  const { apply, expected } = planRewrite(target, undefined, page.bytes, message, context);
  apply();
  // The model has not seen what it saved.
  return { ...expected, diff: "", seen: [] };
}

async function get(url: URL, maxBytes: number, { scope, signal }: Context): Promise<Download> {
  const { download } = await import("../network/download.ts");
  const rules = {
    ...(scope.policy ?? Policy.create()),
    resolve: systemResolver,
    authorities: authoritiesOf(scope.environment),
  };
  return download(url, maxBytes, rules, signal);
}

function httpError({ status, url }: Download, body: string): Feedback {
  return new Feedback("HTTP_ERROR", `HTTP ${status} from ${url.href}\n${body}`.trim().toWellFormed());
}

/** Also ends a wait that takes no signal, such as for a name to resolve. */
async function withDeadline(
  ms: number,
  { signal }: Context,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const timer = setTimeout(abort, ms);
  signal.addEventListener("abort", abort);
  try {
    const result = await Promise.race([work(stop.signal), once(stop.signal, "abort").then(() => undefined)]);
    if (result) return result;
  } catch (error) {
    if (!stop.signal.aborted) throw error instanceof Feedback ? error : new Feedback("FETCH_FAILED", messageOf(error));
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
  if (signal.aborted) throw new Feedback("CANCELLED", "[cancelled]", { outcome: "cancelled" });
  throw new Feedback("TIMEOUT", `It did not finish within ${ms} ms.`);
}
