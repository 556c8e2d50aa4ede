// Lists the loopback ports that Qi itself may use. They are never forwarded to a background task, which could otherwise
// impersonate that server.
import { SERVICES } from "../../proto/sys/paths.ts";
import { FIRST_DEPLOYMENT_PORT, SERVE_PORT, WEB_PORT } from "../settings/choices.ts";
import type { Settings } from "../settings/settings.ts";

const DEPLOYMENT_PORTS = SERVICES.map((_, index) => FIRST_DEPLOYMENT_PORT + index);
const TEMPORAL_PORT = 7233;

export function listOwnPorts({ otlpEndpoint }: Settings): number[] {
  const ports = [SERVE_PORT, WEB_PORT, ...DEPLOYMENT_PORTS, TEMPORAL_PORT];
  const tracePort = URL.parse(otlpEndpoint)?.port;
  return tracePort ? [...ports, Number(tracePort)] : ports;
}
