// Loads a page in a browser, and captures it once its scripts have run.

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Protocol } from "devtools-protocol";
import * as z from "zod";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { logIfBug } from "../base/bugs.ts";
import { MAX_PAGE_BYTES, RENDER_QUIET_MS, RENDER_WAIT_MS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { Browser, BrowserCommandError, findBrowser } from "./browser.ts";
import type { Download, FetchRules } from "./download.ts";
import { PageRequests } from "./page-requests.ts";

const POLL_EVERY_MS = 100;
/** This expression gives the length of the page's text, or null while the page is loading. */
const TEXT_LENGTH_SCRIPT = `document.readyState === "complete" ? (document.body?.innerText.length ?? 0) : null`;
/** A script that serialises the page including its shadow DOM and same-origin frames, which outerHTML omits. */
const SNAPSHOT_SCRIPT = `{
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
  /** Notes for the model about blocked or failed requests, and about a page that did not finish loading. */
  notes: string[];
}

export async function renderPage(
  page: Download,
  rules: FetchRules,
  scope: Scope,
  signal: AbortSignal,
): Promise<Rendered> {
  signal.throwIfAborted();
  const browser = new Browser(findBrowser(scope), scope.environment.PATH, signal);
  const finished = new AbortController();
  setMaxListeners(0, finished.signal);
  const requests = new PageRequests(page, rules, finished.signal);
  try {
    const evaluate = await openPage(browser, page.url, requests);
    const settled = await waitUntilSettled(evaluate, requests);
    const snapshot = Snapshot.safeParse(await evaluate(SNAPSHOT_SCRIPT)).data;
    const url = URL.parse(snapshot?.url ?? "");
    if (!snapshot || !url || !/^https?:$/.test(url.protocol)) {
      throw (
        requests.lastDocumentError ?? new ToolFailure("FETCH_FAILED", "The page did not render. Fetch without render.")
      );
    }
    const html = Buffer.from(snapshot.html);
    const bytes = html.subarray(0, MAX_PAGE_BYTES);
    const isTruncated = html.length > MAX_PAGE_BYTES;
    return {
      page: { ...page, url, contentType: "text/html; charset=utf-8", bytes, isTruncated },
      notes: [
        ...requests.describeUnanswered(),
        ...(settled ? [] : [`[the page was still busy after ${RENDER_WAIT_MS} ms]`]),
      ],
    };
  } finally {
    finished.abort();
    await browser.close();
  }
}

type Evaluate = (expression: string) => Promise<unknown>;

async function openPage(browser: Browser, url: URL, requests: PageRequests): Promise<Evaluate> {
  // A request or dialog may be gone by the time it is answered, so errors from answering are ignored.
  browser.on("Fetch.requestPaused", (event) => answerRequest(browser, requests, event).catch(logIfBug));
  // Interception is enabled on the whole browser, so that it covers every frame, worker and window.
  await browser.send("Fetch.enable", {});
  await browser.send("Browser.setDownloadBehavior", { behavior: "deny" });
  const { targetId } = await browser.send("Target.createTarget", { url: "about:blank" });
  const { sessionId } = await browser.send("Target.attachToTarget", { targetId, flatten: true });
  browser
    .on("Page.javascriptDialogOpening", () =>
      browser.send("Page.handleJavaScriptDialog", { accept: false }, sessionId).catch(logIfBug),
    )
    .on("Network.webSocketCreated", (socket) => requests.countUnanswered("blocked", socket.url, "WebSocket"))
    .on("Inspector.targetCrashed", () =>
      browser.stop(new Error("The page crashed the browser. Fetch without render.")),
    );
  await browser.send("Page.enable", {}, sessionId);
  await browser.send("Network.enable", {}, sessionId);
  await browser.send("Page.navigate", { url: url.href }, sessionId);
  return async (expression): Promise<unknown> =>
    (await browser.send("Runtime.evaluate", { expression, returnByValue: true }, sessionId)).result.value;
}

async function answerRequest(
  browser: Browser,
  requests: PageRequests,
  event: Protocol.Fetch.RequestPausedEvent,
): Promise<void> {
  const { requestId } = event;
  const fail = (): Promise<void> => browser.send("Fetch.failRequest", { requestId, errorReason: "BlockedByClient" });
  const response = await requests.answer(event);
  if (response) await browser.send("Fetch.fulfillRequest", { requestId, ...response }).catch(fail);
  else await fail();
}

/** Waits until the page has loaded, has no pending requests and has stopped changing. Returns false on timeout. */
async function waitUntilSettled(evaluate: Evaluate, requests: PageRequests): Promise<boolean> {
  const start = Date.now();
  let lastActivityMs = start;
  let last: unknown;
  while (Date.now() - start < RENDER_WAIT_MS) {
    const progress = await evaluate(TEXT_LENGTH_SCRIPT).catch((error: unknown) => {
      // The page has navigated to another.
      if (error instanceof BrowserCommandError) return null;
      throw error;
    });
    if (progress === null || progress !== last || requests.pending > 0) lastActivityMs = Date.now();
    if (Date.now() - lastActivityMs >= RENDER_QUIET_MS) return true;
    last = progress;
    await sleep(POLL_EVERY_MS);
  }
  return false;
}
