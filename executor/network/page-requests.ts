// Answers a rendered page's requests, by the rules of any other download.

import type { Protocol } from "devtools-protocol";
import pLimit from "p-limit";
import { resultOfError } from "../base/error-result.ts";
import { MAX_RENDER_BYTES, MAX_RENDER_REQUESTS, MAX_RESOURCE_BYTES, RENDER_REQUESTS_AT_ONCE } from "../base/limits.ts";
import { admitUrl, type Download, download, type FetchRules } from "./download.ts";

type Response = Omit<Protocol.Fetch.FulfillRequestRequest, "requestId">;

/** These are not downloaded, since nothing of them would reach the Markdown. */
const SKIPPED_TYPES = ["Image", "Media", "Font"];
const SENT_HEADERS = /^(accept|origin)$/i;
/** The body is already decoded, redirects are followed, and no cookie is ever sent. */
const DROPPED_HEADERS = /^(content-encoding|content-length|transfer-encoding|location|set-cookie)$/;
const MAX_NAMED = 5;

/** The rules would allow this request, but a render does not make it. */
class BlockedRequest extends Error {}

export class PageRequests {
  /** How many requests have no answer yet. */
  pending = 0;
  /** The error of the last page or frame that could not be loaded. */
  lastRefusal: unknown;
  readonly #page: URL;
  readonly #rules: FetchRules;
  readonly #signal: AbortSignal;
  readonly #limit = pLimit(RENDER_REQUESTS_AT_ONCE);
  /** Responses that the browser will soon ask for, under the URL that their redirects ended at. */
  readonly #ready = new Map<string, Download>();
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
    this.#ready.set(withoutFragment(page.url), page);
  }

  /** Returns undefined for a request that is to fail. */
  async answer({ request, resourceType }: Protocol.Fetch.RequestPausedEvent): Promise<Response | undefined> {
    this.pending += 1;
    try {
      const url = new URL(request.url);
      admitUrl(url, this.#page, this.#rules);
      if (SKIPPED_TYPES.includes(resourceType) || isIcon(resourceType, request)) return undefined;
      if (request.method !== "GET") throw new BlockedRequest(`${request.method} is not sent`);
      this.#requests += 1;
      if (this.#requests > MAX_RENDER_REQUESTS) throw new BlockedRequest("too many requests");
      const ready = this.#ready.get(url.href);
      this.#ready.delete(url.href);
      const downloaded = ready ?? (await this.#limit(() => this.#download(url, request.headers)));
      return this.#respond(url, downloaded);
    } catch (error) {
      if (resourceType === "Document") this.lastRefusal = error;
      const { outcome, code } = resultOfError(error);
      if (error instanceof BlockedRequest) this.countUnanswered("blocked", request.url, error.message);
      else if (outcome === "denied") this.countUnanswered("blocked", request.url, code);
      else this.countUnanswered("failed", request.url, "no answer");
      return undefined;
    } finally {
      this.pending -= 1;
    }
  }

  countUnanswered(fate: "blocked" | "failed", address: string, why: string): void {
    const unanswered = this.#unanswered[fate];
    unanswered.count += 1;
    if (unanswered.examples.size < MAX_NAMED) {
      unanswered.examples.add(`${URL.parse(address)?.host.slice(0, 100)} (${why})`);
    }
  }

  describeUnanswered(): string[] {
    return Object.entries(this.#unanswered)
      .filter(([, { count }]) => count > 0)
      .map(
        ([fate, { count, examples }]) =>
          `[${count} request${count > 1 ? "s" : ""} ${fate}: ${[...examples].join(", ")}]`,
      );
  }

  async #download(url: URL, asked: Protocol.Network.Headers): Promise<Download> {
    if (this.#bytes >= MAX_RENDER_BYTES) throw new BlockedRequest("too many bytes");
    const sent = Object.entries(asked).filter(([name]) => SENT_HEADERS.test(name));
    const headers = Object.fromEntries(sent.map(([name, value]) => [name.toLowerCase(), value]));
    const downloaded = await download(url, MAX_RESOURCE_BYTES, this.#rules, this.#signal, headers);
    this.#bytes += downloaded.bytes.length;
    if (this.#bytes > MAX_RENDER_BYTES) throw new BlockedRequest("too many bytes");
    if (downloaded.isTruncated || downloaded.bytes.length > MAX_RESOURCE_BYTES) throw new BlockedRequest("too large");
    if (downloaded.status >= 400) this.countUnanswered("failed", url.href, `HTTP ${downloaded.status}`);
    return downloaded;
  }

  /** The browser must learn where the redirects led, or it would take the content for the first origin's. */
  #respond(url: URL, downloaded: Download): Response {
    const responseHeaders = downloaded.headers
      .filter(([name]) => !DROPPED_HEADERS.test(name))
      .map(([name, value]) => ({ name, value }));
    const location = withoutFragment(downloaded.url);
    if (location === url.href) {
      return { responseCode: downloaded.status, responseHeaders, body: downloaded.bytes.toString("base64") };
    }
    this.#ready.set(location, downloaded);
    return {
      responseCode: 307,
      responseHeaders: [...responseHeaders, { name: "location", value: downloaded.url.href }],
    };
  }
}

/** The browser asks for a page's icon of its own accord. */
function isIcon(type: string, { headers }: Protocol.Network.Request): boolean {
  return type === "Other" && Boolean(headers.Accept?.startsWith("image/"));
}

function withoutFragment({ href }: URL): string {
  return href.replace(/#.*/, "");
}
