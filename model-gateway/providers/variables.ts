// Which environment variables the providers read, and which of their values are keys.
import type { ProviderVariables } from "../../proto/gen/qi/v1/gateway.ts";
import { ADDRESS_VARIABLES, listKnownProviders, type Query, readVariable } from "./addresses.ts";
import { AWS_VARIABLES } from "./aws-variables.ts";
import { BUILT_IN_PROVIDERS } from "./built-in.ts";

/** `named` are the providers that the settings name, which may be the catalog's. */
export function listVariables(query: Query, named: readonly string[]): ProviderVariables {
  const queries = [query, ...named.map((provider) => ({ ...query, provider }))];
  const providers = [...BUILT_IN_PROVIDERS, ...queries.flatMap(listKnownProviders)];
  const keys = [
    ...providers.flatMap(({ apiKeyEnv, tokenEnv }) => [apiKeyEnv, tokenEnv]),
    ...query.entries.flatMap(({ headersEnv }) => Object.values(headersEnv)),
  ];
  return { keys: [...new Set(keys)].filter(Boolean), others: [...ADDRESS_VARIABLES, ...AWS_VARIABLES] };
}

/** Lists every provider's key in the request, also those that the Run does not use. */
export function listKeys(query: Query): string[] {
  const others = new Set<string>([...ADDRESS_VARIABLES, ...AWS_VARIABLES]);
  const keyVariables = Object.keys(query.variables).filter((name) => !others.has(name));
  // A header's value may be a scheme and a token, and the token can show up alone.
  return keyVariables.flatMap((name) => readVariable(query, name).replace(/^(Bearer|Basic) /i, "") || []);
}
