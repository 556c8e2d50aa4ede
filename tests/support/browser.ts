import { spawnSync } from "node:child_process";
import { chromium } from "playwright-core";

export const CHROMIUM = spawnSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], {
  encoding: "utf8",
}).stdout.trim();

export function startBrowser() {
  return chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}
