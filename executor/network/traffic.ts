// Answers a rendered page's requests, by the rules of any other download.
import type { Protocol } from "devtools-protocol";
import pLimit from "p-limit";
import { MAX_RENDER_BYTES, MAX_RENDER_REQUESTS, MAX_RESOURCE_BYTES, RENDER_REQUESTS_AT_ONCE } from "../base/limits.ts";
import { resultOf } from "../base/results.ts";
import { admit, type Download, download, type Rules } from "./download.ts";

type Response = Omit<Protocol.Fetch.FulfillRequestRequest, "requestId">;

/** Nothing of these would reach the Markdown. */
const UNSEEN = ["Image", "Media", "Font"];
const SENT_HEADERS = /^(accept|origin)$/i;
/** The body is already decoded, redirects are followed, and no cookie is ever sent. */
const DROPPED_HEADERS = /^(content-encoding|content-length|transfer-encoding|location|set-cookie)$/;
const MAX_NAMED = 5;

/** A request that the rules would allow, and a render does not make. */
class Withheld extends Error {}

export class Traffic {
  /** Requests that have no answer yet. */
  pending = 0;
  /** Why the last page or frame that could not be had was not. */
  lastRefusal: unknown;
  readonly #page: URL;
  readonly #rules: Rules;
  readonly #signal: AbortSignal;
  readonly #inTurn = pLimit(RENDER_REQUESTS_AT_ONCE);
  /** Downloaded, and soon to be asked for under the URL that the redirects ended at. */
  readonly #ready = new Map<string, Download>();
  readonly #unmet: Record<"blocked" | "failed", { count: number; examples: Set<string> }> = {
    blocked: { count: 0, examples: new Set() },
    failed: { count: 0, examples: new Set() },
  };
  #requests = 0;
  #bytes = 0;

  constructor(page: Download, rules: Rules, signal: AbortSignal) {
    this.#page = page.url;
    this.#rules = rules;
    this.#signal = signal;
    this.#ready.set(withoutFragment(page.url), page);
  }

  /** Nothing, for a request that is to fail. */
  async answer({ request, resourceType }: Protocol.Fetch.RequestPausedEvent): Promise<Response | undefined> {
    this.pending += 1;
    try {
      const url = new URL(request.url);
      admit(url, this.#page, this.#rules);
      if (UNSEEN.includes(resourceType) || isIcon(resourceType, request)) return undefined;
      if (request.method !== "GET") throw new Withheld(`${request.method} is not sent`);
      if (++this.#requests > MAX_RENDER_REQUESTS) throw new Withheld("too many requests");
      const ready = this.#ready.get(url.href);
      this.#ready.delete(url.href);
      return this.#respond(url, ready ?? (await this.#inTurn(() => this.#download(url, request.headers))));
    } catch (error) {
      if (resourceType === "Document") this.lastRefusal = error;
      const { outcome, code } = resultOf(error);
      if (error instanceof Withheld) this.count("blocked", request.url, error.message);
      else if (outcome === "denied") this.count("blocked", request.url, code);
      else this.count("failed", request.url, "no answer");
      return undefined;
    } finally {
      this.pending -= 1;
    }
  }

  count(fate: "blocked" | "failed", address: string, why: string): void {
    const unmet = this.#unmet[fate];
    unmet.count += 1;
    if (unmet.examples.size < MAX_NAMED) unmet.examples.add(`${URL.parse(address)?.host.slice(0, 100)} (${why})`);
  }

  notes(): string[] {
    return Object.entries(this.#unmet)
      .filter(([, { count }]) => count > 0)
      .map(
        ([fate, { count, examples }]) =>
          `[${count} request${count > 1 ? "s" : ""} ${fate}: ${[...examples].join(", ")}]`,
      );
  }

  async #download(url: URL, asked: Protocol.Network.Headers): Promise<Download> {
    if (this.#bytes >= MAX_RENDER_BYTES) throw new Withheld("too many bytes");
    const sent = Object.entries(asked).filter(([name]) => SENT_HEADERS.test(name));
    const headers = Object.fromEntries(sent.map(([name, value]) => [name.toLowerCase(), value]));
    const got = await download(url, MAX_RESOURCE_BYTES, this.#rules, this.#signal, headers);
    this.#bytes += got.bytes.length;
    if (this.#bytes > MAX_RENDER_BYTES) throw new Withheld("too many bytes");
    if (got.cut || got.bytes.length > MAX_RESOURCE_BYTES) throw new Withheld("too large");
    if (got.status >= 400) this.count("failed", url.href, `HTTP ${got.status}`);
    return got;
  }

  /** The browser must learn where the redirects led, or it would take the content for the first origin's. */
  #respond(url: URL, got: Download): Response {
    const responseHeaders = got.headers
      .filter(([name]) => !DROPPED_HEADERS.test(name))
      .map(([name, value]) => ({ name, value }));
    const location = withoutFragment(got.url);
    if (location === url.href) return { responseCode: got.status, responseHeaders, body: got.bytes.toString("base64") };
    this.#ready.set(location, got);
    return { responseCode: 307, responseHeaders: [...responseHeaders, { name: "location", value: got.url.href }] };
  }
}

/** The browser asks for a page's icon of its own accord. */
function isIcon(type: string, { headers }: Protocol.Network.Request): boolean {
  return type === "Other" && Boolean(headers.Accept?.startsWith("image/"));
}

function withoutFragment({ href }: URL): string {
  return href.replace(/#.*/, "");
}
