// Turns downloads into text for a model: a page into Markdown, and a site into a list of its pages.

import { MIMEType } from "node:util";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { runWithTimeLimit } from "../../proto/sys/time-limit.ts";
import { CONVERT_TIMEOUT_MS, MAX_MAP_URLS, MAX_SITEMAPS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import type { Download } from "./download.ts";
import { type HTMLElement, NodeHtmlMarkdown, parse, parseDocument, serialize, sniffEncoding } from "./html.ts";

const TEXTUAL = /^text\/|json|xml|javascript|yaml|toml|x-sh/;
const REMOVED_ELEMENTS = "head, script, style, noscript, template, svg, iframe, nav, footer, button, [hidden]";

export function convertPage(page: Download): string {
  const text = decodeText(page);
  if (!isHtml(page)) return text;
  return withConversionLimit(() => {
    // Pages may omit closing tags, so the HTML is first normalised by parse5, which follows the standard's rules.
    const root = parse(serialize(parseDocument(text)), { blockTextElements: { script: true, style: true } });
    const title = root.querySelector("title")?.text.trim();
    for (const [element, url] of listLinks(root, page.url)) element.setAttribute("href", url.href);
    for (const element of root.querySelectorAll(REMOVED_ELEMENTS)) element.remove();
    const content = root.querySelector("main") ?? root;
    const markdown = NodeHtmlMarkdown.translate(content.toString().replace(/<!doctype[^>]*>/i, ""), {
      maxConsecutiveNewlines: 2,
    });
    return title && !content.querySelector("h1") ? `# ${title}\n\n${markdown}` : markdown;
  });
}

/** Lists the pages at or below a URL's directory, from the site's sitemaps, its llms.txt and that page's links. */
export async function mapSite(start: Download, get: (url: URL) => Promise<Download>): Promise<string> {
  const base = start.url;
  const listed = await readSiteIndexes(base, get);
  const linked = isHtml(start) ? withConversionLimit(() => listLinks(parse(decodeText(start)), base)) : [];
  const all = [
    ...onSameOrigin(
      linked.map(([, url]) => url.href),
      base,
    ),
    ...listed,
  ];
  // A last segment with a dot is treated as a file name, and is dropped.
  const directory = base.pathname.replace(/[^/]*\.[^/]*$/, "").replace(/\/$/, "");
  const below = all.filter(({ pathname }) => `${pathname}/`.startsWith(`${directory}/`));
  const urls = [...new Set(below.map(({ href }) => href.replace(/#.*/, "")))];
  const more = urls.length > MAX_MAP_URLS ? [`[${urls.length - MAX_MAP_URLS} more; map a deeper path]`] : [];
  return [...urls.slice(0, MAX_MAP_URLS).sort(), ...more].join("\n") || "No pages found.";
}

/** Returns the pages that llms.txt and the sitemaps list. */
async function readSiteIndexes(base: URL, get: (url: URL) => Promise<Download>): Promise<URL[]> {
  const readIfPresent = async (url: URL): Promise<string> => {
    try {
      const page = await get(url);
      return page.status === 200 && !isHtml(page) ? decodeText(page) : "";
    } catch (error) {
      rethrowIfBug(error);
      return "";
    }
  };
  const indexes = onSameOrigin(["/robots.txt", "/llms.txt"], base);
  const [robots = "", llms = ""] = await Promise.all(indexes.map(readIfPresent));
  // llms.txt is Markdown, and the pattern captures the targets of its links.
  const pages = onSameOrigin(captureAll(llms, /\]\(([^)\s]{1,2000})\)/g), base);
  const declaredSitemaps = captureAll(robots, /^sitemap:[ \t]*(\S+)/gim);
  const sitemaps = new Set(onSameOrigin([...declaredSitemaps, "/sitemap.xml"], base).map(String));
  let readCount = 0;
  // A sitemap index adds to the set during this loop, and the loop visits those entries too.
  for (const sitemap of sitemaps) {
    if (readCount >= MAX_SITEMAPS) break;
    readCount += 1;
    const text = await readIfPresent(new URL(sitemap));
    const locations = withConversionLimit(() => listSitemapLocations(text));
    const listsSitemaps = text.includes("<sitemapindex");
    for (const url of onSameOrigin(locations, base)) {
      if (listsSitemaps) sitemaps.add(url.href);
      else pages.push(url);
    }
  }
  return pages;
}

function listSitemapLocations(xml: string): string[] {
  const elements = parse(xml).querySelectorAll("loc");
  return elements.map(({ text }) => text.replace(/<!\[CDATA\[|\]\]>/g, "").trim());
}

function onSameOrigin(addresses: readonly string[], base: URL): URL[] {
  const urls = addresses.flatMap((address) => URL.parse(address, base.href) ?? []);
  return urls.filter(({ origin }) => origin === base.origin);
}

/** Returns the first group of each match. */
function captureAll(text: string, pattern: RegExp): string[] {
  return [...text.matchAll(pattern)].map(([, group = ""]) => group);
}

export function isHtml({ contentType }: Download): boolean {
  return /html/i.test(contentType);
}

function decodeText({ contentType, bytes }: Download): string {
  const type = new MIMEType(contentType || "text/plain");
  if (!TEXTUAL.test(type.essence)) {
    throw new ToolFailure("BINARY_FILE", `This is ${type.essence}, not text. To keep it, give save_to.`);
  }
  const label = type.params.get("charset") ?? undefined;
  const encoding = sniffEncoding(bytes, { transportLayerEncodingLabel: label, defaultEncoding: "UTF-8" });
  return new TextDecoder(encoding).decode(bytes);
}

function listLinks(root: HTMLElement, page: URL): [HTMLElement, URL][] {
  const base = URL.parse(root.querySelector("base")?.getAttribute("href") ?? "", page.href) ?? page;
  return root.querySelectorAll("a[href]").flatMap((element): [HTMLElement, URL][] => {
    const url = URL.parse(element.getAttribute("href") ?? "", base.href);
    return url ? [[element, url]] : [];
  });
}

function withConversionLimit<T>(work: () => T): T {
  const value = runWithTimeLimit(work, CONVERT_TIMEOUT_MS);
  if (value !== undefined) return value;
  throw new ToolFailure("FETCH_FAILED", "The page is too tangled to convert. To keep it as it is, give save_to.");
}
