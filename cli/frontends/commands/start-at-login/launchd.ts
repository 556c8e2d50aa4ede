// Starts the services at login through a launchd agent. At each login launchd loads every file in
// ~/Library/LaunchAgents, so writing and removing the file is all that it takes.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expandHome } from "../../../../proto/sys/paths.ts";
import type { Environment } from "../../../supervisor/home.ts";
import type { LoginJob, ServiceManager } from "./service-manager.ts";

const LOGIN_ADVICE = "After a reboot, launchd starts them once you have logged in at the screen.";

export function createLaunchd(environment: Environment): ServiceManager {
  const locate = (name: string): string => join(expandHome("~/Library/LaunchAgents", environment), `${name}.plist`);
  return {
    name: "launchd",
    locate,
    async install(job): Promise<string> {
      const path = locate(job.name);
      mkdirSync(dirname(path), { recursive: true });
      // launchd refuses a file that others can write.
      writeFileSync(path, formatAgent(job), { mode: 0o644, flush: true });
      return LOGIN_ADVICE;
    },
    async uninstall(name): Promise<void> {
      rmSync(locate(name), { force: true });
    },
  };
}

/** AbandonProcessGroup keeps launchd from killing what the script has started, once the script ends. */
function formatAgent({ name, script, variables }: LoginJob): string {
  const entries = Object.entries(variables).map(
    ([key, value]) => `<key>${key}</key><string>${escapeXml(value)}</string>`,
  );
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>${name}</string>
  <key>ProgramArguments</key><array><string>/bin/sh</string><string>${escapeXml(script)}</string></array>
  <key>EnvironmentVariables</key><dict>${entries.join("")}</dict>
  <key>RunAtLoad</key><true/>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
`;
}

function escapeXml(text: string): string {
  return text.replace(/[&<>\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}
