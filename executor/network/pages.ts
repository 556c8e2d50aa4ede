// Downloads as a model should read them: a page as Markdown, and a site as a list of its pages.
import { MIMEType } from "node:util";
import { runWithTimeLimit } from "../../proto/sys/time-limit.ts";
import { CONVERT_TIMEOUT_MS, MAX_MAP_URLS, MAX_SITEMAPS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import type { Download } from "./download.ts";
import { type HTMLElement, NodeHtmlMarkdown, parse, parseDocument, serialize, sniffEncoding } from "./html.ts";

const TEXTUAL = /^text\/|json|xml|javascript|yaml|toml|x-sh/;
const CLUTTER = "head, script, style, noscript, template, svg, iframe, nav, footer, button, [hidden]";

export function pageText(page: Download): string {
  const text = textOf(page);
  if (!isHtml(page)) return text;
  return converted(() => {
    // Pages may leave out closing tags, which only a parser that follows the standard puts back rightly.
    const root = parse(serialize(parseDocument(text)), { blockTextElements: { script: true, style: true } });
    const title = root.querySelector("title")?.text.trim();
    for (const [element, url] of links(root, page.url)) element.setAttribute("href", url.href);
    for (const element of root.querySelectorAll(CLUTTER)) element.remove();
    const content = root.querySelector("main") ?? root;
    const markdown = NodeHtmlMarkdown.translate(content.toString().replace(/<!doctype[^>]*>/i, ""), {
      maxConsecutiveNewlines: 2,
    });
    return title && !content.querySelector("h1") ? `# ${title}\n\n${markdown}` : markdown;
  });
}

/** The pages at or below a URL's directory, from the site's sitemaps and llms.txt and that page's links. */
export async function siteMap(start: Download, get: (url: URL) => Promise<Download>): Promise<string> {
  const { url: base } = start;
  const own = (addresses: string[]): URL[] =>
    addresses.flatMap((address) => URL.parse(address, base.href) ?? []).filter(({ origin }) => origin === base.origin);
  const optional = (url: URL): Promise<string> =>
    get(url)
      .then((page) => (page.status === 200 && !isHtml(page) ? textOf(page) : ""))
      .catch(() => "");
  const matches = (text: string, pattern: RegExp): string[] =>
    [...text.matchAll(pattern)].map(([, found = ""]) => found);
  const [robots = "", index = ""] = await Promise.all(own(["/robots.txt", "/llms.txt"]).map(optional));
  const found = own(matches(index, /\]\(([^)\s]{1,2000})\)/g));
  const sitemaps = new Set(own([...matches(robots, /^sitemap:[ \t]*(\S+)/gim), "/sitemap.xml"]).map(String));
  let read = 0;
  for (const sitemap of sitemaps) {
    if (read++ >= MAX_SITEMAPS) break;
    const text = await optional(new URL(sitemap));
    const listed = own(
      converted(() =>
        parse(text)
          .querySelectorAll("loc")
          .map((each) => each.text.replace(/<!\[CDATA\[|\]\]>/g, "").trim()),
      ),
    );
    for (const url of listed) text.includes("<sitemapindex") ? sitemaps.add(url.href) : found.push(url);
  }
  const linked = isHtml(start) ? converted(() => links(parse(textOf(start)), base).map(([, url]) => url.href)) : [];
  const prefix = base.pathname.replace(/[^/]*\.[^/]*$/, "").replace(/\/$/, "");
  const below = [...own(linked), ...found].filter(({ pathname }) => `${pathname}/`.startsWith(`${prefix}/`));
  const urls = [...new Set(below.map(({ href }) => href.replace(/#.*/, "")))];
  const more = urls.length > MAX_MAP_URLS ? [`[${urls.length - MAX_MAP_URLS} more; map a deeper path]`] : [];
  return [...urls.slice(0, MAX_MAP_URLS).sort(), ...more].join("\n") || "No pages found.";
}

export function isHtml({ contentType }: Download): boolean {
  return /html/i.test(contentType);
}

function textOf({ contentType, bytes }: Download): string {
  const type = new MIMEType(contentType || "text/plain");
  if (!TEXTUAL.test(type.essence))
    throw new ToolFailure("BINARY_FILE", `This is ${type.essence}, not text. To keep it, give save_to.`);
  const label = type.params.get("charset") ?? undefined;
  return new TextDecoder(sniffEncoding(bytes, { transportLayerEncodingLabel: label, defaultEncoding: "UTF-8" })).decode(
    bytes,
  );
}

function links(root: HTMLElement, page: URL): [HTMLElement, URL][] {
  const base = URL.parse(root.querySelector("base")?.getAttribute("href") ?? "", page.href) ?? page;
  return root.querySelectorAll("a[href]").flatMap((element): [HTMLElement, URL][] => {
    const url = URL.parse(element.getAttribute("href") ?? "", base.href);
    return url ? [[element, url]] : [];
  });
}

function converted<T>(work: () => T): T {
  const value = runWithTimeLimit(work, CONVERT_TIMEOUT_MS);
  if (value !== undefined) return value;
  throw new ToolFailure("FETCH_FAILED", "The page is too tangled to convert. To keep it as it is, give save_to.");
}
