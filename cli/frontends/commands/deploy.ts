// `qi services deploy` creates the directory that docker/compose.yaml needs: a TLS identity for each service and for
// the client, and their data directories.

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { type Identity, identityPath, SERVICE_PORT } from "../../../proto/rpc/deployment.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, Refusal } from "../../../proto/sys/errors.ts";
import { findPrivateOverlap, SERVICES, type ServiceName } from "../../../proto/sys/paths.ts";
import { quote } from "../../../proto/sys/shell.ts";
import { FIRST_DEPLOYMENT_PORT } from "../../settings/choices.ts";
import { resolveWorkspace } from "../../settings/flags.ts";
import { prepareHome } from "../../supervisor/home.ts";
import { json, plain } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { createWholeNumberParser } from "./flag-values.ts";
import { type Invocation, print } from "./invocation.ts";

type Participant = ServiceName | "client";
type KeyPair = Pick<Identity, "key" | "certificate">;

/** The services that each participant may call. A service's TLS handshake rejects every other certificate. */
const ALLOWED_CALLEES: Record<Participant, readonly ServiceName[]> = {
  client: SERVICES,
  kernel: ["broker", "executor", "journal", "model-gateway"],
  executor: ["broker", "journal"],
  broker: [],
  journal: [],
  "model-gateway": [],
};
const PARTICIPANTS: readonly Participant[] = [...SERVICES, "client"];
const CERTIFICATE_DAYS = 825;
/**
 * The data directories that the containers mount. `keys` holds the API keys and is mounted only by the model gateway.
 * The other services share `state`, except the broker, which stores nothing.
 */
const DATA_DIRECTORIES = ["state", "keys"];

interface DeployFlags {
  port?: number;
}

export function declareDeployCommand(services: CommandGroup): void {
  services
    .add(
      "deploy <dir>",
      "write the certificates and settings for running the services under Docker Compose",
      deployCommand,
    )
    .option(
      "--port <n>",
      `the first of the five loopback ports (default ${FIRST_DEPLOYMENT_PORT})`,
      createWholeNumberParser(65_531),
    );
}

async function deployCommand(invocation: Invocation<DeployFlags>, targetDirectory: string): Promise<undefined> {
  const workspace = resolveWorkspace(invocation);
  const { port = FIRST_DEPLOYMENT_PORT, json: asJson } = invocation.flags;
  const pairs = await Promise.all(PARTICIPANTS.map(async (name) => [name, await createKeyPair(name)] as const));
  const keyPairs = Object.fromEntries(pairs) as Record<Participant, KeyPair>;
  const directory = prepareDirectory(resolve(targetDirectory), workspace);
  const client = join(directory, "client");
  prepareHome(client);
  // The mount points are made here, because Docker would make them as root.
  for (const home of DATA_DIRECTORIES) mkdirSync(join(directory, home, "deployment"), { recursive: true, mode: 0o700 });
  for (const name of PARTICIPANTS) {
    const identity = buildIdentity(name, keyPairs, port);
    const path = name === "client" ? identityPath(client) : join(directory, "identities", name, "identity.json");
    writeDurably(path, Buffer.from(JSON.stringify(identity)));
  }
  const variables = {
    QI_DEPLOYMENT: directory,
    QI_WORKSPACE: workspace,
    QI_UID: process.getuid?.(),
    QI_GID: process.getgid?.(),
    QI_PORTS: `${port}-${port + SERVICES.length - 1}`,
  };
  const envFile = join(directory, "compose.env");
  const lines = Object.entries(variables).map(([name, value]) => `${name}='${value}'\n`);
  writeFileSync(envFile, lines.join(""));
  const composeFile = fileURLToPath(new URL("../docker/compose.yaml", import.meta.url));
  if (asJson) return print(json({ directory, workspace, home: client, envFile, composeFile }));
  const steps = [
    `A deployment for ${workspace} is laid out in ${directory}. To start it, and to use it:`,
    `  docker compose --env-file ${quote(envFile)} -f ${quote(composeFile)} up -d --force-recreate`,
    `  QI_HOME=${quote(client)} qi doctor`,
  ];
  return print(plain(steps.join("\n")));
}

/** The client reaches the services at loopback ports, and they reach each other by name. */
function buildIdentity(name: Participant, keyPairs: Record<Participant, KeyPair>, firstPort: number): Identity {
  const peers: Identity["peers"] = {};
  for (const peer of ALLOWED_CALLEES[name]) {
    const address = name === "client" ? `127.0.0.1:${firstPort + SERVICES.indexOf(peer)}` : `${peer}:${SERVICE_PORT}`;
    peers[peer] = { address, certificate: keyPairs[peer].certificate };
  }
  const callers = PARTICIPANTS.filter((caller) => ALLOWED_CALLEES[caller].some((peer) => peer === name));
  return { version: 1, ...keyPairs[name], peers, callers: callers.map((caller) => keyPairs[caller].certificate) };
}

/**
 * Creates the directory and returns its real path. It must be new, empty, or an earlier deployment, whose Sessions and
 * API keys are then kept.
 */
function prepareDirectory(directory: string, workspace: string): string {
  refuseOverlap(directory, workspace);
  if (/['\n]/.test(directory + workspace))
    throw new Refusal("Compose cannot take a path with ' or a line break. Use another directory.");
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    if (readdirSync(directory).length > 0 && !existsSync(join(directory, "client")))
      throw new Error("it holds other files");
  } catch (error) {
    throw new Refusal(`${directory} cannot hold a deployment: ${messageOf(error)}. Name a new directory.`);
  }
  // Check again, because the real path may differ once symlinks are resolved.
  refuseOverlap(realpathSync(directory), workspace);
  return realpathSync(directory);
}

async function createKeyPair(name: string): Promise<KeyPair> {
  const request = ["req", "-x509", "-newkey", "rsa:3072", "-nodes", "-keyout", "-", "-days", `${CERTIFICATE_DAYS}`];
  const subject = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=DNS:${name}`];
  const { stdout } = await promisify(execFile)("openssl", [...request, ...subject]).catch((error: unknown) => {
    throw new Refusal(`The certificates are made with openssl, which failed: ${messageOf(error)}. Install it.`);
  });
  const start = stdout.indexOf("-----BEGIN CERTIFICATE");
  return { key: stdout.slice(0, start), certificate: stdout.slice(start) };
}

function refuseOverlap(directory: string, workspace: string): void {
  if (findPrivateOverlap(directory, workspace) === undefined) return;
  throw new Refusal(`${directory} overlaps the workspace, and tools must not reach it. Use another directory.`);
}
