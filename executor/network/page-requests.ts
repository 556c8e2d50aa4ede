// Serves the requests that the browser makes while rendering a page. Qi downloads each one itself, under the same host
// and address rules as any other download.

import type { Protocol } from "devtools-protocol";
import pLimit from "p-limit";
import { resultOfError } from "../base/error-result.ts";
import { MAX_RENDER_BYTES, MAX_RENDER_REQUESTS, MAX_RESOURCE_BYTES, RENDER_REQUESTS_AT_ONCE } from "../base/limits.ts";
import { admitUrl, type Download, download, type FetchRules } from "./download.ts";

type Response = Omit<Protocol.Fetch.FulfillRequestRequest, "requestId">;

/** These resource types are not downloaded, since they do not affect the Markdown. */
const SKIPPED_TYPES = ["Image", "Media", "Font"];
const SENT_HEADERS = /^(accept|origin)$/i;
/** These response headers are dropped: the body is already decoded, redirects are followed, and cookies are unused. */
const DROPPED_HEADERS = /^(content-encoding|content-length|transfer-encoding|location|set-cookie)$/;
const MAX_EXAMPLES = 5;

/** A request that the host rules allow, but that rendering refuses, such as a POST or one over a limit. */
class BlockedRequest extends Error {}

export class PageRequests {
  /** How many requests have no answer yet. */
  pending = 0;
  /** The error of the last page or frame that could not be loaded. */
  lastDocumentError: unknown;
  readonly #page: URL;
  readonly #rules: FetchRules;
  readonly #signal: AbortSignal;
  readonly #limit = pLimit(RENDER_REQUESTS_AT_ONCE);
  /** Responses that are already downloaded and that the browser is about to request, by their URL after redirects. */
  readonly #downloadedAhead = new Map<string, Download>();
  readonly #unanswered: Record<"blocked" | "failed", { count: number; examples: Set<string> }> = {
    blocked: { count: 0, examples: new Set() },
    failed: { count: 0, examples: new Set() },
  };
  #requests = 0;
  #bytes = 0;

  constructor(page: Download, rules: FetchRules, signal: AbortSignal) {
    this.#page = page.url;
    this.#rules = rules;
    this.#signal = signal;
    this.#downloadedAhead.set(withoutFragment(page.url), page);
  }

  /** Returns the response for an intercepted request, or undefined if the request should fail. */
  async answer({ request, resourceType }: Protocol.Fetch.RequestPausedEvent): Promise<Response | undefined> {
    this.pending += 1;
    try {
      const url = new URL(request.url);
      admitUrl(url, this.#page, this.#rules);
      if (SKIPPED_TYPES.includes(resourceType) || isIcon(resourceType, request)) return undefined;
      if (request.method !== "GET") throw new BlockedRequest(`${request.method} is not sent`);
      this.#requests += 1;
      if (this.#requests > MAX_RENDER_REQUESTS) throw new BlockedRequest("too many requests");
      const ready = this.#downloadedAhead.get(url.href);
      this.#downloadedAhead.delete(url.href);
      const downloaded = ready ?? (await this.#limit(() => this.#download(url, request.headers)));
      return this.#respond(url, downloaded);
    } catch (error) {
      if (resourceType === "Document") this.lastDocumentError = error;
      const { outcome, code } = resultOfError(error);
      if (error instanceof BlockedRequest) this.countUnanswered("blocked", request.url, error.message);
      else if (outcome === "denied") this.countUnanswered("blocked", request.url, code);
      else this.countUnanswered("failed", request.url, "no answer");
      return undefined;
    } finally {
      this.pending -= 1;
    }
  }

  countUnanswered(category: "blocked" | "failed", address: string, why: string): void {
    const unanswered = this.#unanswered[category];
    unanswered.count += 1;
    if (unanswered.examples.size < MAX_EXAMPLES) {
      unanswered.examples.add(`${URL.parse(address)?.host.slice(0, 100)} (${why})`);
    }
  }

  describeUnanswered(): string[] {
    return Object.entries(this.#unanswered)
      .filter(([, { count }]) => count > 0)
      .map(
        ([category, { count, examples }]) =>
          `[${count} request${count > 1 ? "s" : ""} ${category}: ${[...examples].join(", ")}]`,
      );
  }

  async #download(url: URL, browserHeaders: Protocol.Network.Headers): Promise<Download> {
    if (this.#bytes >= MAX_RENDER_BYTES) throw new BlockedRequest("too many bytes");
    const sent = Object.entries(browserHeaders).filter(([name]) => SENT_HEADERS.test(name));
    const headers = Object.fromEntries(sent.map(([name, value]) => [name.toLowerCase(), value]));
    const downloaded = await download(url, MAX_RESOURCE_BYTES, this.#rules, this.#signal, headers);
    this.#bytes += downloaded.bytes.length;
    if (this.#bytes > MAX_RENDER_BYTES) throw new BlockedRequest("too many bytes");
    if (downloaded.isTruncated || downloaded.bytes.length > MAX_RESOURCE_BYTES) throw new BlockedRequest("too large");
    if (downloaded.status >= 400) this.countUnanswered("failed", url.href, `HTTP ${downloaded.status}`);
    return downloaded;
  }

  /**
   * If the download was redirected, this redirects the browser too. Otherwise the browser would treat the content as
   * belonging to the first URL's origin.
   */
  #respond(url: URL, downloaded: Download): Response {
    const responseHeaders = downloaded.headers
      .filter(([name]) => !DROPPED_HEADERS.test(name))
      .map(([name, value]) => ({ name, value }));
    const location = withoutFragment(downloaded.url);
    if (location === url.href) {
      return { responseCode: downloaded.status, responseHeaders, body: downloaded.bytes.toString("base64") };
    }
    this.#downloadedAhead.set(location, downloaded);
    return {
      responseCode: 307,
      responseHeaders: [...responseHeaders, { name: "location", value: downloaded.url.href }],
    };
  }
}

/** Recognises the favicon request, which the browser makes automatically. */
function isIcon(type: string, { headers }: Protocol.Network.Request): boolean {
  return type === "Other" && Boolean(headers.Accept?.startsWith("image/"));
}

function withoutFragment({ href }: URL): string {
  return href.replace(/#.*/, "");
}
