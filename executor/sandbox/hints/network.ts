import { quote } from "../../../proto/sys/shell.ts";
import type { Hint, Symptoms } from "./hint.ts";

/** Error messages that common tools print when there is no network. */
const OFFLINE = [
  /network is unreachable|connect ENETUNREACH|getaddrinfo (EAI_AGAIN|ENOTFOUND)|error \(EAI_AGAIN\)|(not|n't) resolve host/i,
  /failure in name resolution|name or service not known|bad address '|dial (tcp|udp).*lookup|Unknown ?Host/i,
  // These come from Poetry, and from the tools that Qi puts in offline mode.
  /All attempts to connect to|network (was|connectivity is) disabled|--offline was specified|using offline mode/i,
  // Cargo, Maven and pnpm report a failed lookup without mentioning the network.
  /could not be found in registry index|No plugin found for prefix|GET https:\S+: fetch failed/,
];
/** In offline mode, these succeed as if no newer version existed. */
const LOOKS_FOR_UPDATES = /\bcargo (update|add)\b|\buv (lock|sync|add)\b.* (-U|-P|--upgrade)/;
const REFUSED = /connection refused|ECONNREFUSED|(failed to|couldn.t|could not) connect/i;
const OWN_LOOPBACK = "localhost is the sandbox's own; if that server runs outside it, reaching it needs";
const UNIX_SOCKET = /\.sock\b|\bunix\b|on socket/i;

export function networkHints({ outcome, commandLine, failureLines, failed, sandbox, scope }: Symptoms): Hint[] {
  const hints: Hint[] = outcome.refusedHosts.map((host) => ({
    text: `${host} is not on the allow-list`,
    flag: `--allow-domain ${quote(host)}`,
  }));
  if (outcome.upstreamFailure) hints.push({ text: outcome.upstreamFailure });
  const offline = failureLines.some((each) => OFFLINE.some((pattern) => pattern.test(each)));
  // Unix sockets are left to `hiddenPathHints` and `maskHints`.
  const refused =
    failed && failureLines.some((each) => REFUSED.test(each) && !UNIX_SOCKET.test(`${commandLine} ${each}`));
  if (sandbox.network) {
    if (!scope.policy?.hosts) return hints;
    if (offline) hints.push({ text: "only programs that honour HTTPS_PROXY can reach the allow-list" });
    if (refused && hints.length === 0) hints.push({ text: `${OWN_LOOPBACK} --allow-domain localhost:PORT` });
    return hints;
  }
  if (offline) return [{ text: "there is no network", flag: "--allow network" }];
  if (!failed && LOOKS_FOR_UPDATES.test(commandLine))
    return [{ text: "there is no network, so only versions that were already downloaded were considered" }];
  return refused ? [{ text: `${OWN_LOOPBACK} --allow network` }] : [];
}
