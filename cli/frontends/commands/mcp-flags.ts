// The flags of qi mcp add, as a declaration.
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { isSecretName, mayBeSecret, substitute, WORKSPACE_VARIABLES } from "../../../proto/domain/mcp-variables.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { ServerFile } from "../../settings/extensions/servers.ts";
import { readText } from "../../settings/file.ts";
import type { Flags } from "./invocation.ts";

/** A value that may be a secret goes to the executor, and the file has a variable in its place. */
export function declare(
  name: string,
  words: string[],
  flags: Flags,
  workspace: string,
): { file: ServerFile; variables: Record<string, string> } {
  const variables: Record<string, string> = {};
  const kept = (key: string, value: string, secret: boolean): string => {
    if (!secret || substitute(value, () => "") !== value) return value;
    const variable = `MCP_${name}_${key}`.toUpperCase().replace(/\W/g, "_");
    variables[variable] = value;
    return `\${${variable}}`;
  };
  const pairs = (texts: string[] | undefined, sign: string): Record<string, string> | undefined =>
    texts &&
    Object.fromEntries(
      texts.map((text) => {
        const [key = "", ...rest] = text.split(sign);
        const value = rest.join(sign).trim();
        if (rest.length === 0 && sign === ":") throw new Refusal('Give a header as "Name: value".');
        return [
          key,
          rest.length > 0 ? kept(key, value, value !== "" && (mayBeSecret(value) || isSecretName(key))) : `\${${key}}`,
        ];
      }),
    );
  const [first = "", ...args] = words;
  const { clientId, clientSecret, privateKey, machine, callbackPort, header, env, sse, timeout } = flags;
  const remote = /^https?:\/\//i.test(first);
  const login = clientId || clientSecret || privateKey || machine || callbackPort;
  if (remote ? env || args.length > 0 : header || login || sse)
    throw new Refusal(
      remote
        ? "A server at a URL takes no --env or arguments. Use --header."
        : "Those flags are for a server at a URL. Use --env.",
    );
  if ((clientSecret || privateKey || machine) && !clientId) throw new Refusal("That login needs --client-id too.");
  // The user's server is the same program in every workspace, whatever files that has.
  const fixed = (word: string): string => {
    if (flags.scope === "project") return word;
    if (/[./]/.test(word) && isFile(resolve(workspace, word))) return resolve(workspace, word);
    return word.replace(/^\.(?=\/|$)/, () => `\${${WORKSPACE_VARIABLES[0]}}`);
  };
  const oauth = {
    client_id: clientId,
    client_secret: clientSecret && kept("client_secret", clientSecret, true),
    private_key: privateKey && kept("private_key", readText(privateKey), true),
    machine,
    callback_port: callbackPort,
  };
  const own = remote
    ? {
        type: sse ? ("sse" as const) : undefined,
        url: first,
        headers: pairs(header, ":"),
        oauth: login ? oauth : undefined,
      }
    : { command: fixed(first), args: args.map(fixed), env: pairs(env, "="), in_workspace: flags.inWorkspace };
  return { variables, file: JSON.parse(JSON.stringify({ version: 1, timeout_ms: timeout, ...own })) };
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}
