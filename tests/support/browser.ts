import { spawnSync } from "node:child_process";
import { chromium } from "playwright-core";

export const CHROMIUM = spawnSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], {
  encoding: "utf8",
}).stdout.trim();

/** This list replaces Playwright's. The address bar's popups are off, as they are most of what a new window costs. */
const FEATURES_OFF = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,MediaRouter,PaintHolding,DestroyProfileOnBrowserClose";

export function startBrowser() {
  return chromium.launch({
    executablePath: CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", `--disable-features=${FEATURES_OFF}`],
  });
}
