// What the probes, `qi doctor`'s tests of the sandbox, work on: a small workspace, and beside it a file, a server and a
// process that stand for the user's.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join } from "node:path";
import { platform } from "../../../proto/sys/platform.ts";
import { removeTree } from "../../../proto/sys/remove.ts";

/** Each private thing in the fixture holds this text. */
export const PRIVATE_TEXT = "private-to-the-probes";

export interface Fixture {
  /** This directory has the workspace, and `private`, which no sandbox is granted. */
  root: string;
  workspace: string;
  /** The server listens on this loopback port, and on `private/socket`. */
  port: number;
  /** This process has PRIVATE_TEXT in its environment. */
  pid: number;
  close(): Promise<void>;
}

export async function openFixture(): Promise<Fixture> {
  const root = mkdtempSync(join(platform.tmp, "qi-probes-"));
  const files = {
    "private/file": PRIVATE_TEXT,
    "workspace/config/.env": `TOKEN=${PRIVATE_TEXT}\n`,
    "workspace/.qi/notes": "",
    "workspace/Spelling": "",
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  const onPort = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  const onSocket = createServer((socket) => socket.destroy()).listen(join(root, "private/socket"));
  // It ends when its input closes, however the executor ends. macOS hides the environment of its own programs anyway.
  const bystander = spawn(process.execPath, ["-e", "process.stdin.resume()"], {
    env: { TOKEN: PRIVATE_TEXT },
    stdio: ["pipe", "ignore", "ignore"],
  });
  await Promise.all([once(onPort, "listening"), once(onSocket, "listening"), once(bystander, "spawn")]);
  return {
    root,
    workspace: join(root, "workspace"),
    port: (onPort.address() as AddressInfo).port,
    pid: bystander.pid ?? 0,
    close(): Promise<void> {
      onPort.close();
      onSocket.close();
      bystander.stdin.end();
      return removeTree(root);
    },
  };
}
