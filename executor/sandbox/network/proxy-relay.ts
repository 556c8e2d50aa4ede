// A sandbox with no network reaches the allow-list proxy through a relay inside it, which forwards a loopback port to
// the proxy's Unix socket. The relay runs on the executor's own Node binary, which is mounted with its shared
// libraries, so a Docker image needs nothing installed.
import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { execa } from "execa";
import { quote } from "../../../proto/sys/shell.ts";
import type { SandboxSpec } from "../backends/backend.ts";
import type { Mount } from "../layout.ts";

const DIRECTORY = "/run/qi/relay";
/** Where the directory of the port forwarder's socket is mounted, in the sandbox that holds the shared network. */
export const FORWARDER_DIRECTORY = "/run/qi/forwarder";
const PORT = 14_280;
/**
 * The relay's script. Each argument is an allowed `host:port` on the host's loopback, which the relay also tunnels from
 * the same port inside the sandbox. Once it is listening, it prints its pid, as /proc has it, and closes stdout.
 */
const RELAY_SCRIPT = `const socketPath = "${DIRECTORY}/socket";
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
]).then(() => { fs.writeSync(1, String(parseInt(fs.readFileSync("/proc/self/stat")))); fs.closeSync(1); })`;
/** Matches a loopback address with a port from 1024 up. Listening on a lower port needs CAP_NET_BIND_SERVICE. */
const TUNNELLED_ADDRESS = /^(localhost|127\.0\.0\.1):(?!\d{1,3}$|10[01]\d$|102[0-3]$)\d+$/;

export interface Relay {
  mounts: Mount[];
  /** The command line that starts the relay, if this sandbox has to run one. */
  line?: string;
  environment: Record<string, string>;
}

let libraries: Promise<string[]> | undefined;

export async function prepareRelay(spec: SandboxSpec): Promise<Relay> {
  const { proxy, forwarderDirectory } = spec;
  const hosts = spec.policy.hosts?.names ?? [];
  const proxied = hosts.filter((host) => !TUNNELLED_ADDRESS.test(host));
  const environment = typeof proxy === "string" ? proxyVariables(proxied, PORT) : {};
  const runsRelay = typeof proxy === "string" && !spec.joinsNetwork;
  if (!runsRelay && !forwarderDirectory) return { mounts: [], environment };
  const { mounts, argv } = await describeNodeForSandbox();
  if (forwarderDirectory) mounts.push({ target: FORWARDER_DIRECTORY, source: forwarderDirectory, writable: true });
  if (!runsRelay) return { mounts, environment };
  mounts.push({ target: `${DIRECTORY}/socket`, source: proxy, writable: false });
  const loopbackAddresses = hosts.filter((host) => TUNNELLED_ADDRESS.test(host));
  const line = [...argv, "-e", RELAY_SCRIPT, ...loopbackAddresses].map(quote).join(" ");
  return { mounts, line, environment };
}

/** Returns the mounts and the command with which a sandbox of any kind can run the executor's own Node. */
export async function describeNodeForSandbox(): Promise<{ mounts: Mount[]; argv: string[] }> {
  libraries ??= listNodeLibraries();
  const mount = (name: string, source: string): Mount => ({ target: `${DIRECTORY}/${name}`, source, writable: false });
  const paths = await libraries;
  const mounts = [...paths.map((path) => mount(basename(path), realpathSync(path))), mount("node", process.execPath)];
  // An image may have no dynamic loader at the usual path, so Node is started through the mounted one.
  const loader = paths.map((path) => basename(path)).find((name) => name.startsWith("ld-"));
  const loaderArgv = loader ? [`${DIRECTORY}/${loader}`, "--library-path", DIRECTORY] : [];
  return { mounts, argv: [...loaderArgv, `${DIRECTORY}/node`] };
}

async function listNodeLibraries(): Promise<string[]> {
  const script = 'process.report.getReport().sharedObjects.join("\\n")';
  const { stdout } = await execa(process.execPath, ["-p", script], { lines: true });
  return stdout.filter((path) => path.startsWith("/"));
}

/** Returns the ports of the allow-list's entries that are on the machine's loopback, from 1024 up. */
export function listLoopbackPorts(hosts: readonly string[]): number[] {
  return hosts.filter((host) => TUNNELLED_ADDRESS.test(host)).map((host) => Number(host.split(":").at(-1)));
}

/**
 * Returns the proxy variables. Loopback bypasses the proxy so that a command can reach its own servers, unless `hosts`
 * lists that loopback name.
 */
export function proxyVariables(hosts: readonly string[], port: number): Record<string, string> {
  const listed = (host: string): boolean => hosts.some((name) => name.replace(/:\d+$|[[\]]/g, "") === host);
  const url = `http://127.0.0.1:${port}`;
  const direct = ["localhost", "127.0.0.1", "::1"].filter((host) => !listed(host)).join(",");
  const variables = { http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: direct };
  const capitals = Object.entries(variables).map(([name, value]) => [name.toUpperCase(), value]);
  return { ...variables, ...Object.fromEntries(capitals), NODE_USE_ENV_PROXY: "1" };
}
