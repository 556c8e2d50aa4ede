// How a sandbox with no network reaches the allow-list's proxy: a relay inside it, from a loopback
// port to the proxy's socket. It runs on the executor's own Node, mounted with the libraries that it
// needs, so an image has to supply nothing.
import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { execa } from "execa";
import { quote } from "../../proto/runtime/shell.ts";
import type { Mount } from "./layout.ts";
import type { Blueprint } from "./port.ts";

const DIRECTORY = "/run/qi/relay";
const PORT = 14_280;
/** It prints its pid and closes its output once it listens. */
const SCRIPT = `net.createServer({ allowHalfOpen: true }, (inner) => {
  const outer = net.connect({ path: "${DIRECTORY}/socket", allowHalfOpen: true });
  stream.pipeline(inner, outer, inner, (error) => error && [inner, outer].forEach((each) => each.destroy()));
}).listen(${PORT}, "127.0.0.1", () => { fs.writeSync(1, String(process.pid)); fs.closeSync(1); })`;

export interface Relay {
  mounts: Mount[];
  line?: string;
  environment: Record<string, string>;
}

let libraries: Promise<string[]> | undefined;

export async function relayFor(blueprint: Blueprint): Promise<Relay> {
  const { proxy } = blueprint;
  if (typeof proxy !== "string") return { mounts: [], environment: {} };
  libraries ??= execa(process.execPath, ["-p", 'process.report.getReport().sharedObjects.join("\\n")'], {
    lines: true,
  }).then(({ stdout }) => stdout.filter((path) => path.startsWith("/")));
  const shared = (await libraries).map((path) => [basename(path), realpathSync(path)] as const);
  const files = [...shared, ["node", process.execPath], ["socket", proxy]];
  const loader = shared.find(([name]) => /^ld-/.test(name))?.[0];
  const words = [...(loader ? [`${DIRECTORY}/${loader}`, "--library-path", DIRECTORY] : []), `${DIRECTORY}/node`];
  return {
    mounts: files.map(([name, source = ""]) => ({ target: `${DIRECTORY}/${name}`, source, writable: false })),
    line: [...words, "-e", SCRIPT].map(quote).join(" "),
    environment: proxyVariables(blueprint, PORT),
  };
}

/** A command's own servers are reached directly, unless the list names the host's loopback. */
export function proxyVariables({ policy }: Blueprint, port: number): Record<string, string> {
  const listed = (host: string): boolean =>
    policy.hosts?.names.some((name) => name.replace(/:\d+$|[[\]]/g, "") === host) ?? false;
  const url = `http://127.0.0.1:${port}`;
  const direct = ["localhost", "127.0.0.1", "::1"].filter((host) => !listed(host)).join(",");
  const variables = { http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: direct };
  const capitals = Object.entries(variables).map(([name, value]) => [name.toUpperCase(), value]);
  return { ...variables, ...Object.fromEntries(capitals), NODE_USE_ENV_PROXY: "1" };
}
