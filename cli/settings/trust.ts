// Tracks which of a repository's config files the user has trusted with `qi trust`. An untrusted file can only restrict
// ("narrow") a Run. Settings that add permissions or start a process ("widen") apply only while the file's hash matches
// the trusted one.

import { existsSync, readFileSync, rmSync } from "node:fs";
import * as z from "zod";
import { writeDurably } from "../../proto/sys/disk.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { readText } from "../../proto/sys/settings-file.ts";
import { type ConfigPaths, REPOSITORY_POLICY } from "./config-paths.ts";
import { listKeys } from "./dotted-keys.ts";
import { parseConfig } from "./file.ts";
import type { Layer } from "./layers.ts";
import type { Config } from "./schema.ts";

const TrustFile = z.object({ version: z.literal(1), files: z.record(z.string(), z.string()) });

export interface TrustableFile {
  /** Its path in the workspace. */
  name: string;
  text: string;
  trusted: boolean;
  /** The settings that apply only with trust. */
  widening: [string, unknown][];
}

export function readRepositoryPolicy(paths: ConfigPaths): TrustableFile & { values: Config; homeOnly: string[] } {
  const text = readText(paths.repository);
  // The undo store, the budget and the notices are shared with other projects. So not even a trusted file can set them.
  const { undo, budget, notify, ...values } = parseConfig(text, paths.repository);
  const homeOnly = listKeys({ undo, budget, notify }).map(([key]) => key);
  const narrowingKeys = new Set(listKeys(keepNarrowing(values)).map(([key]) => key));
  const widening = listKeys(values).filter(([key]) => !narrowingKeys.has(key));
  return {
    name: REPOSITORY_POLICY,
    text,
    values,
    homeOnly,
    widening,
    trusted: isTrusted(paths, REPOSITORY_POLICY, text),
  };
}

export function isTrusted(paths: ConfigPaths, name: string, text: string): boolean {
  return readTrustedDigests(paths)[name] === sha256(text);
}

export function readRepositoryLayer(paths: ConfigPaths): Layer {
  const { values, homeOnly, trusted, widening } = readRepositoryPolicy(paths);
  if (trusted) return { source: paths.repository, values, homeOnly };
  return {
    source: paths.repository,
    values: keepNarrowing(values),
    homeOnly,
    untrusted: widening.map(([key]) => key),
    untrustedHosts: values.network?.allow,
  };
}

export function recordTrust(paths: ConfigPaths, ...declared: Pick<TrustableFile, "name" | "text">[]): void {
  const files = {
    ...readTrustedDigests(paths),
    ...Object.fromEntries(declared.map(({ name, text }) => [name, sha256(text)])),
  };
  writeDurably(paths.trust, Buffer.from(`${JSON.stringify({ version: 1, files })}\n`));
}

export function revokeTrust(paths: ConfigPaths): void {
  rmSync(paths.trust, { force: true });
}

/**
 * Returns the settings that can only restrict a Run. The network allow-list is not one of them, because lists are
 * merged and it would extend the user's.
 */
function keepNarrowing({ version, paths, commands, sandbox, capabilities = {} }: Config): Config {
  return {
    version,
    paths: { deny_read: paths?.deny_read, deny_write: paths?.deny_write, sensitive: paths?.sensitive },
    commands: { deny: commands?.deny },
    sandbox: { forward_ports: sandbox?.forward_ports === false ? false : undefined },
    capabilities: Object.fromEntries(Object.entries(capabilities).filter(([, granted]) => !granted)),
  };
}

function readTrustedDigests({ trust: path }: ConfigPaths): Record<string, string> {
  try {
    return existsSync(path) ? TrustFile.parse(JSON.parse(readFileSync(path, "utf8"))).files : {};
  } catch {
    throw new Refusal(`${path} is damaged, or from a newer Qi. Upgrade Qi, or start again with: qi trust --revoke`);
  }
}
