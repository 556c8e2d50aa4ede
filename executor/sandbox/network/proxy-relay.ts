// A sandbox with no network reaches the allow-list's proxy through a relay inside it, from a loopback
// port to the proxy's socket. The relay runs on the executor's own Node, mounted with the libraries that it
// needs, so an image has to supply nothing.
import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { execa } from "execa";
import { quote } from "../../../proto/sys/shell.ts";
import type { SandboxSpec } from "../backends/backend.ts";
import type { Mount } from "../layout.ts";

const DIRECTORY = "/run/qi/relay";
/** Where a network holder has the directory of the port forwarder's socket. */
export const FORWARDER_DIRECTORY = "/run/qi/inlet";
const PORT = 14_280;
/**
 * The relay's arguments are loopback addresses of the host, which it serves at their own ports. It prints its
 * pid and closes its output once it listens.
 */
const SCRIPT = `const socketPath = "${DIRECTORY}/socket";
const join = (inner, outer) =>
  stream.pipeline(inner, outer, inner, (error) => error && [inner, outer].forEach((each) => each.destroy()));
const serve = (port, take) =>
  new Promise((done) => net.createServer({ allowHalfOpen: true }, take).on("error", done).listen(port, "127.0.0.1", done));
const tunnel = (path) => (inner) =>
  http.request({ method: "CONNECT", path, createConnection: () => net.connect({ path: socketPath, allowHalfOpen: true }) })
    .on("connect", ({ statusCode }, outer, head) => statusCode === 200 ? (inner.write(head), join(inner, outer)) : inner.destroy())
    .on("error", () => inner.destroy())
    .end();
process.on("uncaughtException", () => {});
Promise.all([
  serve(${PORT}, (inner) => join(inner, net.connect({ path: socketPath, allowHalfOpen: true }))),
  ...process.argv.slice(1).map((address) => serve(address.split(":").pop(), tunnel(address))),
]).then(() => { fs.writeSync(1, String(process.pid)); fs.closeSync(1); })`;
/** Matches a loopback address with a port from 1024 up. Lower ports need a capability to listen on. */
const FORWARDED = /^(localhost|127\.0\.0\.1):(?!\d{1,3}$|10[01]\d$|102[0-3]$)\d+$/;

export interface Relay {
  mounts: Mount[];
  line?: string;
  environment: Record<string, string>;
}

let libraries: Promise<string[]> | undefined;

export async function prepareRelay(spec: SandboxSpec): Promise<Relay> {
  const { proxy, forwarderDirectory } = spec;
  const hosts = spec.policy.hosts?.names ?? [];
  const proxied = hosts.filter((host) => !FORWARDED.test(host));
  const environment = typeof proxy === "string" ? proxyVariables(proxied, PORT) : {};
  const relays = typeof proxy === "string" && !spec.joinsNetwork;
  if (!relays && !forwarderDirectory) return { mounts: [], environment };
  const node = await describePortableNode();
  const mounts = [
    ...node.mounts,
    ...(forwarderDirectory ? [{ target: FORWARDER_DIRECTORY, source: forwarderDirectory, writable: true }] : []),
  ];
  if (!relays) return { mounts, environment };
  return {
    mounts: [...mounts, { target: `${DIRECTORY}/socket`, source: proxy, writable: false }],
    line: [...node.words, "-e", SCRIPT, ...hosts.filter((host) => FORWARDED.test(host))].map(quote).join(" "),
    environment,
  };
}

/** Returns the mounts and the command with which a sandbox of any kind can run the executor's own Node. */
export async function describePortableNode(): Promise<{ mounts: Mount[]; words: string[] }> {
  libraries ??= execa(process.execPath, ["-p", 'process.report.getReport().sharedObjects.join("\\n")'], {
    lines: true,
  }).then(({ stdout }) => stdout.filter((path) => path.startsWith("/")));
  const shared = (await libraries).map((path) => [basename(path), realpathSync(path)] as const);
  const files = [...shared, ["node", process.execPath] as const];
  const loader = shared.find(([name]) => /^ld-/.test(name))?.[0];
  return {
    mounts: files.map(([name, source]) => ({ target: `${DIRECTORY}/${name}`, source, writable: false })),
    words: [...(loader ? [`${DIRECTORY}/${loader}`, "--library-path", DIRECTORY] : []), `${DIRECTORY}/node`],
  };
}

/** A command's own servers are reached directly, unless one of `hosts` has the same name. */
export function proxyVariables(hosts: readonly string[], port: number): Record<string, string> {
  const listed = (host: string): boolean => hosts.some((name) => name.replace(/:\d+$|[[\]]/g, "") === host);
  const url = `http://127.0.0.1:${port}`;
  const direct = ["localhost", "127.0.0.1", "::1"].filter((host) => !listed(host)).join(",");
  const variables = { http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: direct };
  const capitals = Object.entries(variables).map(([name, value]) => [name.toUpperCase(), value]);
  return { ...variables, ...Object.fromEntries(capitals), NODE_USE_ENV_PROXY: "1" };
}
