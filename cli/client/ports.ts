// The loopback ports that Qi or a provider may use. A task that got one could pose as that server.
import type { Catalog, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { SERVICES } from "../../proto/sys/paths.ts";
import { FIRST_DEPLOYMENT_PORT, SERVE_PORT, WEB_PORT } from "../settings/choices.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import { type Choice, knownProviders } from "./provider.ts";

const DEPLOYMENT_PORTS = SERVICES.map((_, index) => FIRST_DEPLOYMENT_PORT + index);
const TEMPORAL_PORT = 7233;
/** vLLM and llama.cpp default to the ports that most development servers do, so these count only once in use. */
const COMMON_PORTS = [8000, 8080];

export function reservedPorts(
  settings: Settings,
  catalog: Catalog,
  used: Choice[],
  environment: Environment,
): number[] {
  const isSetUp = ({ id, baseUrl }: Provider): boolean =>
    id === settings.provider || id in settings.providers || !catalog.providers.some((each) => each.baseUrl === baseUrl);
  const known = [...knownProviders(settings, catalog, environment).values()];
  const inUse = [...used.map(({ provider }) => provider), ...catalog.logins, ...known.filter(isSetUp)];
  const own = [...inUse.map(({ baseUrl }) => baseUrl), settings.otlpEndpoint].flatMap(portOf);
  const builtIn = catalog.providers
    .flatMap(({ baseUrl }) => portOf(baseUrl))
    .filter((port) => !COMMON_PORTS.includes(port));
  return [...new Set([SERVE_PORT, WEB_PORT, ...DEPLOYMENT_PORTS, TEMPORAL_PORT, ...own, ...builtIn])];
}

function portOf(address: string): number[] {
  const port = URL.parse(address)?.port;
  return port ? [Number(port)] : [];
}
