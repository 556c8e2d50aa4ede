// A page as it stands once its scripts have run.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { MAX_PAGE_BYTES, RENDER_QUIET_MS, RENDER_WAIT_MS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { Browser, CommandError, findBrowser } from "./browser.ts";
import type { Download, Rules } from "./download.ts";
import { Traffic } from "./traffic.ts";

const POLL_EVERY_MS = 100;
/** The length of the page's text, once it has loaded. */
const PROGRESS = `document.readyState === "complete" ? (document.body?.innerText.length ?? 0) : null`;
/** The page as it is composed, with its shadow trees and its own frames, which outerHTML leaves out. */
const SNAPSHOT = `{
  const inert = document.implementation.createHTMLDocument();
  const copy = (node) => {
    if (/^(script|style|svg)$/.test(node.localName)) return "";
    const frame = node.contentDocument?.body;
    const twin = frame ? inert.createElement("div") : inert.importNode(node);
    const slotted = node.assignedNodes?.() ?? [];
    for (const child of slotted.length ? slotted : (frame ?? node.shadowRoot ?? node).childNodes) twin.append(copy(child));
    return twin;
  };
  ({ url: location.href, html: copy(document.documentElement).outerHTML.slice(0, ${MAX_PAGE_BYTES + 1}) });
}`;
const Snapshot = z.object({ url: z.string(), html: z.string() });

export interface Rendered {
  page: Download;
  /** What the page did not get, or did not finish. */
  notes: string[];
}

export async function render(page: Download, rules: Rules, scope: Scope, signal: AbortSignal): Promise<Rendered> {
  signal.throwIfAborted();
  const browser = new Browser(findBrowser(scope), scope.environment.PATH, signal);
  const over = new AbortController();
  setMaxListeners(0, over.signal);
  const traffic = new Traffic(page, rules, over.signal);
  try {
    const evaluate = await open(browser, page.url, traffic);
    const settled = await settle(evaluate, traffic);
    const snapshot = Snapshot.safeParse(await evaluate(SNAPSHOT)).data;
    const url = URL.parse(snapshot?.url ?? "");
    if (!snapshot || !url || !/^https?:$/.test(url.protocol))
      throw traffic.lastRefusal ?? new ToolFailure("FETCH_FAILED", "The page did not render. Fetch without render.");
    const html = Buffer.from(snapshot.html);
    const [bytes, cut] = [html.subarray(0, MAX_PAGE_BYTES), html.length > MAX_PAGE_BYTES];
    return {
      page: { ...page, url, contentType: "text/html; charset=utf-8", bytes, cut },
      notes: [...traffic.notes(), ...(settled ? [] : [`[the page was still busy after ${RENDER_WAIT_MS} ms]`])],
    };
  } finally {
    over.abort();
    await browser.close();
  }
}

type Evaluate = (expression: string) => Promise<unknown>;

async function open(browser: Browser, url: URL, traffic: Traffic): Promise<Evaluate> {
  // A request or a dialog may be gone by the time that it is answered.
  const ignore = (): void => {};
  browser.on("Fetch.requestPaused", async (event) => {
    const [{ requestId }, response] = [event, await traffic.answer(event)];
    const fail = (): Promise<void> => browser.send("Fetch.failRequest", { requestId, errorReason: "BlockedByClient" });
    await (response ? browser.send("Fetch.fulfillRequest", { requestId, ...response }).catch(fail) : fail()).catch(
      ignore,
    );
  });
  // Asked of the browser and not of one page, this takes in every frame, worker and window.
  await browser.send("Fetch.enable", {});
  await browser.send("Browser.setDownloadBehavior", { behavior: "deny" });
  const { targetId } = await browser.send("Target.createTarget", { url: "about:blank" });
  const { sessionId } = await browser.send("Target.attachToTarget", { targetId, flatten: true });
  browser
    .on("Page.javascriptDialogOpening", () =>
      browser.send("Page.handleJavaScriptDialog", { accept: false }, sessionId).catch(ignore),
    )
    .on("Network.webSocketCreated", (socket) => traffic.count("blocked", socket.url, "WebSocket"))
    .on("Inspector.targetCrashed", () =>
      browser.stop(new Error("The page crashed the browser. Fetch without render.")),
    );
  await browser.send("Page.enable", {}, sessionId);
  await browser.send("Network.enable", {}, sessionId);
  await browser.send("Page.navigate", { url: url.href }, sessionId);
  return async (expression): Promise<unknown> =>
    (await browser.send("Runtime.evaluate", { expression, returnByValue: true }, sessionId)).result.value;
}

/** Waits until the page has loaded, asks for nothing and has stopped changing. False if it never does. */
async function settle(evaluate: Evaluate, traffic: Traffic): Promise<boolean> {
  const start = Date.now();
  let [stillSince, last]: [number, unknown] = [start, undefined];
  while (Date.now() - start < RENDER_WAIT_MS) {
    const progress = await evaluate(PROGRESS).catch((error: unknown) => {
      // The page has gone on to another.
      if (error instanceof CommandError) return null;
      throw error;
    });
    if (progress === null || progress !== last || traffic.pending > 0) stillSince = Date.now();
    if (Date.now() - stillSince >= RENDER_QUIET_MS) return true;
    last = progress;
    await sleep(POLL_EVERY_MS);
  }
  return false;
}
