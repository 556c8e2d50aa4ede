import { basename } from "node:path";

const SENSITIVE =
  /^(\.env(\..*)?|credentials\.(json|xml)|service-account\.json|id_(rsa|dsa|ecdsa|ed25519)|application-(local|secret)\.(properties|ya?ml)|secrets\.(ya?ml|toml|json)|.*\.(pem|p12|pfx|jks|keystore))$/i;
const SPECIMEN = /\.(example|sample|template|dist)$/i;

/** Whether a file's name says that it holds secrets. */
export function isSensitive(path: string): boolean {
  return SENSITIVE.test(basename(path)) && !SPECIMEN.test(path);
}
