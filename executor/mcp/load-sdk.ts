// Loads the MCP library when the first server is used.

type Sdk = typeof import("./sdk.ts");

let loaded: Sdk | undefined;

export function loadSdk(): Sdk {
  loaded ??= require("./sdk.ts") as Sdk;
  return loaded;
}
