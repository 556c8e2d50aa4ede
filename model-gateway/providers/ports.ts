import type { Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { findEntry, isBuiltInAddress, listKnownProviders, type Query } from "./addresses.ts";
import { BUILT_IN_PROVIDERS } from "./built-in.ts";

/** vLLM, llama.cpp and most development servers default to these, so they are listed only if a provider is set up there. */
const COMMON_PORTS = [8000, 8080];

/** Lists the ports that a provider may use. A background task that got one of them could pose as that provider. */
export function listProviderPorts(query: Query, chosen: Provider): number[] {
  const setUp = listKnownProviders(query).filter(
    ({ id, baseUrl }) => id === query.provider || findEntry(query, id) || !isBuiltInAddress(baseUrl),
  );
  const inUse = [chosen, ...query.logins, ...setUp].flatMap(portOf);
  const builtIn = BUILT_IN_PROVIDERS.flatMap(portOf).filter((port) => !COMMON_PORTS.includes(port));
  return [...new Set([...inUse, ...builtIn])];
}

function portOf({ baseUrl }: Provider): number[] {
  const port = URL.parse(baseUrl)?.port;
  return port ? [Number(port)] : [];
}
