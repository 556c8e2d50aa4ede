// One GET, with every rule applied again at each redirect.
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { rootCertificates } from "node:tls";
import fetch, { isRedirect } from "node-fetch";
import { hostEntry } from "../../proto/domain/path-patterns.ts";
import type { Policy } from "../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../proto/sys/build.ts";
import { quote } from "../../proto/sys/shell.ts";
import { MAX_DOCUMENT_BYTES, MAX_IMAGE_BYTES, MAX_REDIRECTS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { DOCUMENT_START_BYTES, documentKind } from "../media/documents.ts";
import { isImage } from "../media/images.ts";
import { pin, type Reach, type Resolver } from "./addresses.ts";

export interface Rules extends Pick<Policy, "hosts" | "privateHosts"> {
  resolve: Resolver;
  /** More certificate authorities to trust, as PEM. */
  authorities?: string;
}

export interface Download {
  /** After the redirects. */
  url: URL;
  status: number;
  contentType: string;
  headers: [name: string, value: string][];
  bytes: Buffer;
  /** There was more than `maxBytes`. */
  cut: boolean;
}

const HEADERS = { "user-agent": `qi/${VERSION}`, accept: "text/markdown, text/html;q=0.9, */*;q=0.8" };

/** What a URL may resolve to. Throws if it may not be fetched at all. `from` redirected to it. */
export function admit(url: URL, from: URL | undefined, { hosts, privateHosts }: Omit<Rules, "resolve">): Reach[] {
  const refuse = (code: string, why: string, wanted: string[] = []): ToolFailure =>
    new ToolFailure(code, `${from ? `It redirects to ${url.origin}, and ` : "Not fetched: "}${why}.`, {
      outcome: "denied",
      wanted,
    });
  if (!/^https?:$/.test(url.protocol)) throw refuse("URL_NOT_ALLOWED", "only http and https are fetched");
  if (url.username || url.password) throw refuse("URL_NOT_ALLOWED", "a URL may hold no name or password");
  if (from?.protocol === "https:" && url.protocol === "http:")
    throw refuse("URL_NOT_ALLOWED", "HTTPS is never left for HTTP");
  if (hosts && !hostEntry(hosts.names, url))
    throw refuse("HOST_NOT_ALLOWED", "that host is not on the allow-list", [`--allow-domain ${quote(url.host)}`]);
  if (hostEntry(privateHosts, url)) return ["public", "private", "local"];
  if (url.port)
    throw refuse(
      "URL_NOT_ALLOWED",
      "only default ports are fetched, unless the user lists the host in network.fetch_private",
    );
  return ["public"];
}

export async function download(
  first: URL,
  maxBytes: number,
  rules: Rules,
  signal: AbortSignal,
  moreHeaders: Record<string, string> = {},
): Promise<Download> {
  let [url, from]: [URL, URL | undefined] = [first, undefined];
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects += 1) {
    const lookup = await pin(url, admit(url, from, rules), rules.resolve);
    const agent =
      url.protocol === "http:"
        ? new HttpAgent({ lookup })
        : new HttpsAgent({ lookup, ca: rules.authorities ? [...rootCertificates, rules.authorities] : undefined });
    try {
      const { status, headers, body } = await fetch(url, {
        agent,
        signal,
        redirect: "manual",
        headers: { ...HEADERS, ...moreHeaders },
      });
      body?.on("error", () => {});
      const location = isRedirect(status) && headers.get("location");
      const contentType = headers.get("content-type") ?? "";
      if (!location) return { url, status, contentType, headers: [...headers], ...(await take(url, body, maxBytes)) };
      [url, from] = [new URL(location, url), url];
    } finally {
      agent.destroy();
    }
  }
  throw new ToolFailure("FETCH_FAILED", `It redirects more than ${MAX_REDIRECTS} times.`);
}

/** The limit is on the bytes after decompression. */
async function take(
  url: URL,
  body: NodeJS.ReadableStream | null,
  limit: number,
): Promise<Pick<Download, "bytes" | "cut">> {
  const chunks: Buffer[] = [];
  let size = 0;
  let maxBytes = limit;
  for await (const chunk of (body ?? []) as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) {
      // Half of a page is of use, and half of an image or a document is not.
      const start = Buffer.concat(chunks, DOCUMENT_START_BYTES);
      if (isImage(start)) maxBytes = MAX_IMAGE_BYTES;
      else if (documentKind(url.pathname, start)) maxBytes = MAX_DOCUMENT_BYTES;
    }
    if (size > maxBytes) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(size, maxBytes)), cut: size > maxBytes };
}
