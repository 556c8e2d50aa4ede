// Turns the arguments and flags of `qi mcp add` into a server's declaration file.

import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import {
  isSecretName,
  mayBeSecret,
  substituteVariables,
  WORKSPACE_VARIABLES,
} from "../../../../proto/domain/mcp-variables.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { readText } from "../../../../proto/sys/settings-file.ts";
import type { Scope } from "../../../settings/extensions/places.ts";
import type { ServerFile } from "../../../settings/extensions/servers.ts";

export interface DeclarationFlags {
  scope?: Scope;
  env?: string[];
  header?: string[];
  sse?: boolean;
  inWorkspace?: boolean;
  timeout?: number;
  clientId?: string;
  clientSecret?: string;
  privateKey?: string;
  /** The OAuth client logs in with its own credentials, and no person takes part. */
  machine?: boolean;
  callbackPort?: number;
}

/**
 * Collects values that may be secrets. The declaration file gets a `${VARIABLE}` reference in place of each, and the
 * real value is sent only to the executor.
 */
class Secrets {
  readonly variables: Record<string, string> = {};
  readonly #server: string;

  constructor(server: string) {
    this.#server = server;
  }

  /**
   * Stores the value and returns a variable reference to it. A value that already has a reference is returned as is.
   */
  replaceWithVariable(key: string, value: string): string {
    if (substituteVariables(value, () => "") !== value) return value;
    const variable = `MCP_${this.#server}_${key}`.toUpperCase().replace(/\W/g, "_");
    this.variables[variable] = value;
    return `\${${variable}}`;
  }

  /** Parses `NAME=value` or `Name: value` pairs. A bare `NAME` becomes a reference to that environment variable. */
  parsePairs(texts: string[] | undefined, separator: "=" | ":"): Record<string, string> | undefined {
    return texts && Object.fromEntries(texts.map((text) => this.#parsePair(text, separator)));
  }

  #parsePair(text: string, separator: "=" | ":"): [string, string] {
    const [key = "", ...rest] = text.split(separator);
    if (rest.length === 0 && separator === ":") throw new Refusal('Give a header as "Name: value".');
    if (rest.length === 0) return [key, `\${${key}}`];
    const value = rest.join(separator).trim();
    const isSecret = value !== "" && (mayBeSecret(value) || isSecretName(key));
    return [key, isSecret ? this.replaceWithVariable(key, value) : value];
  }
}

/** `urlOrCommand` is the server's URL, or its command followed by the arguments. */
export function buildDeclaration(
  name: string,
  urlOrCommand: string[],
  flags: DeclarationFlags,
  workspace: string,
): { file: ServerFile; variables: Record<string, string> } {
  const secrets = new Secrets(name);
  const isRemote = /^https?:\/\//i.test(urlOrCommand[0] ?? "");
  const transport = isRemote
    ? declareRemote(urlOrCommand, flags, secrets)
    : declareProgram(urlOrCommand, flags, secrets, workspace);
  // The JSON round trip drops undefined values, which TOML cannot represent.
  const file = JSON.parse(JSON.stringify({ version: 1, timeout_ms: flags.timeout, ...transport }));
  return { file, variables: secrets.variables };
}

function declareRemote([url, ...args]: string[], flags: DeclarationFlags, secrets: Secrets): object {
  const { clientId, clientSecret, privateKey, machine, callbackPort } = flags;
  if (flags.env || args.length > 0) throw new Refusal("A server at a URL takes no --env or arguments. Use --header.");
  if ((clientSecret || privateKey || machine) && !clientId) throw new Refusal("That login needs --client-id too.");
  const oauth = {
    client_id: clientId,
    client_secret: clientSecret && secrets.replaceWithVariable("client_secret", clientSecret),
    private_key: privateKey && secrets.replaceWithVariable("private_key", readText(privateKey)),
    machine,
    callback_port: callbackPort,
  };
  return {
    type: flags.sse ? "sse" : undefined,
    url,
    headers: secrets.parsePairs(flags.header, ":"),
    oauth: hasLoginFlags(flags) ? oauth : undefined,
  };
}

function declareProgram(urlOrCommand: string[], flags: DeclarationFlags, secrets: Secrets, workspace: string): object {
  if (flags.header || flags.sse || hasLoginFlags(flags))
    throw new Refusal("Those flags are only for a server at a URL. Give a program its secrets with --env.");
  const [command = "", ...args] =
    flags.scope === "project" ? urlOrCommand : urlOrCommand.map((argument) => resolvePathArgument(argument, workspace));
  return { command, args, env: secrets.parsePairs(flags.env, "="), in_workspace: flags.inWorkspace };
}

function hasLoginFlags({ clientId, clientSecret, privateKey, machine, callbackPort }: DeclarationFlags): boolean {
  return Boolean(clientId || clientSecret || privateKey || machine || callbackPort);
}

/**
 * Makes an argument absolute if it names an existing file, so that a user-level server runs the same program in every
 * workspace. Otherwise a leading `.` becomes a variable for whichever workspace the server is used in.
 */
function resolvePathArgument(argument: string, workspace: string): string {
  if (/[./]/.test(argument) && isFile(resolve(workspace, argument))) return resolve(workspace, argument);
  return argument.replace(/^\.(?=\/|$)/, () => `\${${WORKSPACE_VARIABLES[0]}}`);
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}
