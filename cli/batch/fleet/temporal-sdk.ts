// Loads Temporal's SDK, a large optional dependency, and builds the connection options from flags and the environment.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname } from "node:path";
import { fileURLToPath } from "node:url";
import type { TLSConfig } from "@temporalio/client";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { quote } from "../../../proto/sys/shell.ts";
import type { Environment } from "../../supervisor/home.ts";

/** This package depends on the SDK's other packages, so installing it installs them all. */
const PACKAGE = "@temporalio/worker";
const SDK_VERSION = "1.28.0";

export interface TemporalPackages {
  worker: typeof import("@temporalio/worker");
  client: typeof import("@temporalio/client");
  activity: typeof import("@temporalio/activity");
}

export interface TemporalFlags {
  address?: string;
  namespace?: string;
  queue?: string;
  tls?: boolean;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsServerName?: string;
}

export interface TemporalServer {
  namespace: string;
  queue: string;
  connection: { address: string; tls: TLSConfig | false; apiKey?: string };
}

export function loadTemporalPackage<Name extends keyof TemporalPackages>(name: Name): TemporalPackages[Name] {
  return createSdkRequire()(`@temporalio/${name}`);
}

/** Returns a `require` that resolves from the SDK's own folder. Throws, with install advice, if the SDK is missing. */
export function createSdkRequire(): NodeJS.Require {
  try {
    return createRequire(createRequire(import.meta.url).resolve(PACKAGE));
  } catch {
    throw new Refusal(`A fleet needs Temporal's SDK, which is optional. To install it:\n${installCommand()}`);
  }
}

/** Returns the command that installs the SDK into the node_modules that Qi itself is in. */
function installCommand(): string {
  const packageRoot = dirname(dirname(fileURLToPath(import.meta.url)));
  const installRoot = basename(dirname(packageRoot)) === "node_modules" ? dirname(dirname(packageRoot)) : packageRoot;
  // Global packages are in PREFIX/lib/node_modules.
  const locationFlags =
    basename(installRoot) === "lib"
      ? `--global --prefix ${quote(dirname(installRoot))}`
      : `--prefix ${quote(installRoot)}`;
  return `npm install ${locationFlags} ${PACKAGE}@${SDK_VERSION}`;
}

export function resolveTemporalServer(flags: TemporalFlags, environment: Environment): TemporalServer {
  // This fails early if the SDK is not installed.
  createSdkRequire();
  const { tls, tlsCa, tlsCert, tlsKey, tlsServerName, queue = "qi" } = flags;
  const { address = environment.TEMPORAL_ADDRESS, namespace = environment.TEMPORAL_NAMESPACE || "default" } = flags;
  if (!address) throw new Refusal("Name the Temporal server, with --address HOST:PORT or in TEMPORAL_ADDRESS.");
  if (!/^([\w.-]+|\[[\da-f:.]+\]):\d+$/i.test(address) || !URL.canParse(`http://${address}`))
    throw new Refusal("The Temporal server's address must be HOST:PORT, such as 127.0.0.1:7233.");
  if (!tlsCert !== !tlsKey) throw new Refusal("--tls-cert and --tls-key go together. Give both.");
  const apiKey = environment.TEMPORAL_API_KEY?.trim() || undefined;
  const usesTls = tls || tlsCa || tlsCert || tlsServerName || apiKey;
  return { namespace, queue, connection: { address, apiKey, tls: usesTls ? readTlsConfig(flags) : false } };
}

function readTlsConfig({ tlsCa, tlsCert, tlsKey, tlsServerName }: TemporalFlags): TLSConfig {
  return {
    serverNameOverride: tlsServerName,
    serverRootCACertificate: tlsCa ? readPem(tlsCa) : undefined,
    clientCertPair: tlsCert && tlsKey ? { crt: readPem(tlsCert), key: readPem(tlsKey) } : undefined,
  };
}

function readPem(path: string): Buffer {
  try {
    const text = new TextDecoder().decode(readFileSync(path));
    if (!text.includes("-----BEGIN ")) throw new Error("it is not in PEM form");
    return Buffer.from(text);
  } catch (error) {
    throw new Refusal(`${path} cannot be read: ${messageOf(error)}`);
  }
}
