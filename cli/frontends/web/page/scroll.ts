// Where the window is scrolled to: the top of a new page, where it was after Back, or the end of a Run that grows.
import { useEffect } from "react";
import { parseRoute } from "./route.ts";

/** The end of the page is followed again once the user has scrolled to within this distance of it. */
const FOLLOW_PIXELS = 80;
const USER_INPUTS = ["wheel", "touchstart", "keydown", "pointerdown"];

/** The position of each entry of the history, by the id in that entry's state. */
const positions = new Map<number, number>();
let currentEntry = 0;
/** The position to go back to. It is kept while the page's data arrives, until the user moves. */
let restoring: number | undefined;
let isFollowingEnd = false;
let canFollowEnd = false;
let lastY = 0;
let lastHeight = 0;

export function manageScrolling(): void {
  history.scrollRestoration = "manual";
  enterHistoryEntry();
  addEventListener("hashchange", ({ oldURL, newURL }) => {
    positions.set(currentEntry, restoring ?? scrollY);
    enterHistoryEntry();
    restoring = positions.get(currentEntry);
    if (restoring !== undefined) isFollowingEnd = false;
    else if (namePage(oldURL) !== namePage(newURL)) scrollTo(0, 0);
    applyPosition();
  });
  for (const input of USER_INPUTS) addEventListener(input, stopRestoring, { passive: true });
  addEventListener("scroll", () => {
    const isAtEnd = innerHeight + scrollY > document.body.scrollHeight - FOLLOW_PIXELS;
    // A change of the page's height also moves the window, so only a move upwards without one is the user's.
    if (isAtEnd) isFollowingEnd = canFollowEnd && restoring === undefined;
    else if (scrollY < lastY && document.body.scrollHeight === lastHeight) isFollowingEnd = false;
    lastY = scrollY;
  });
  new ResizeObserver(applyPosition).observe(document.body);
}

/** Keeps the end of the page in view, from when `isWanted` is first true until the component is gone. */
export function useFollowEnd(isWanted: boolean): void {
  useEffect(() => {
    if (!isWanted || canFollowEnd) return;
    canFollowEnd = true;
    isFollowingEnd = restoring === undefined;
    applyPosition();
  }, [isWanted]);
  useEffect(() => stopFollowingEnd, []);
}

/** Follows the end again, on a page that did so before the user scrolled away. */
export function returnToEnd(): void {
  isFollowingEnd = canFollowEnd;
  applyPosition();
}

export function stopFollowingEnd(): void {
  canFollowEnd = false;
  isFollowingEnd = false;
}

function stopRestoring(): void {
  restoring = undefined;
}

function applyPosition(): void {
  if (restoring !== undefined) scrollTo(0, restoring);
  else if (isFollowingEnd) scrollTo(0, document.body.scrollHeight);
  lastY = scrollY;
  lastHeight = document.body.scrollHeight;
}

function enterHistoryEntry(): void {
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  currentEntry = history.state;
}

/** Opening an Action's panel, or showing more of a list, stays on the same page. */
function namePage(url: string): string {
  const { kind, id, tab, search, output } = parseRoute(new URL(url).hash);
  // A Session's page (kind "s") opens on its "story" tab, which is the timeline.
  const isStory = kind === "s" && (tab === "" || tab === "story");
  return [kind, id, isStory ? "story" : tab, search, output].join("/");
}
