type Sdk = typeof import("./sdk.ts");

let loaded: Sdk | undefined;

export function sdk(): Sdk {
  loaded ??= require("./sdk.ts") as Sdk;
  return loaded;
}
