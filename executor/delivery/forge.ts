// Tells from a remote's address which GitHub or Gitea has its pull requests, and finds the user's token for that.

import { execa } from "execa";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { isLoopback } from "../../proto/sys/loopback.ts";
import { findProgram } from "../base/programs.ts";
import { HttpClient } from "../network/http-client.ts";
import type { Forge } from "./destination.ts";
import { isHttp, parseNetworkUrl } from "./remote-url.ts";
import type { UserGit } from "./user-git.ts";

const GITHUB = "github.com";
const TIMEOUT_MS = 20_000;
const GITHUB_TOKENS = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE_TOKENS = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
const GITEA_TOKENS = ["GITEA_TOKEN", "FORGEJO_TOKEN"];
/** Captures what comes before a repository's owner in a path, the owner, and the repository. */
const REPOSITORY_PATH = /^(.*)\/([^/]+)\/([^/]+?)(?:\.git)?\/?$/;

type Variables = Readonly<Record<string, string>>;

/**
 * Returns undefined if the address is on neither GitHub nor Gitea. If the signal `asking` is given, a server on this
 * machine is asked whether it is a Gitea. Any other host has to be named by the user, because it would get the token
 * just by answering like a Gitea.
 */
export async function findForge(
  address: string,
  environment: Variables,
  asking: AbortSignal | undefined,
): Promise<Forge | undefined> {
  const url = parseNetworkUrl(address);
  const [, root = "", owner, repository] = REPOSITORY_PATH.exec(url?.pathname ?? "") ?? [];
  if (!url || !owner || !repository) return undefined;
  const host = url.hostname === `ssh.${GITHUB}` ? GITHUB : url.hostname;
  const site = isHttp(address) ? url.origin + root : `https://${host}`;
  const { GH_HOST, GITHUB_SERVER_URL, GITHUB_API_URL, GITEA_SERVER_URL } = environment;
  const place = { host, owner, repository };
  if (hostOf(GITEA_SERVER_URL) === host)
    return { ...place, kind: "gitea", api: `${trimSlashes(GITEA_SERVER_URL)}/api/v1` };
  // In GitHub's Actions, GITHUB_API_URL belongs to GITHUB_SERVER_URL, which is not always the remote's host.
  const hasNamedApi = GITHUB_API_URL && [hostOf(GITHUB_SERVER_URL) ?? GITHUB, hostOf(GITHUB_API_URL)].includes(host);
  if (hasNamedApi) return { ...place, kind: "github", api: trimSlashes(GITHUB_API_URL) };
  if (host === GITHUB) return { ...place, kind: "github", api: "https://api.github.com" };
  if ([GH_HOST, GITHUB_SERVER_URL].map(hostOf).includes(host))
    return { ...place, kind: "github", api: `${site}/api/v3` };
  const api = `${site}/api/v1`;
  const mayAsk = asking && !GITEA_SERVER_URL && isLoopback(host);
  return mayAsk && (await isGitea(api, environment, asking)) ? { ...place, kind: "gitea", api } : undefined;
}

/** Returns an empty text if the user has none. */
export async function findToken({ environment, scope }: UserGit, { kind, host }: Forge): Promise<string> {
  const githubNames = host === GITHUB ? GITHUB_TOKENS : [...ENTERPRISE_TOKENS, ...GITHUB_TOKENS];
  const names = kind === "gitea" ? GITEA_TOKENS : githubNames;
  const inVariable = names.map((name) => environment[name]?.trim()).find(Boolean);
  const gh = kind === "github" ? findProgram("gh", environment.PATH, scope.origin) : undefined;
  if (inVariable || !gh) return inVariable ?? "";
  const options = {
    env: environment,
    cwd: "/",
    extendEnv: false,
    reject: false,
    timeout: TIMEOUT_MS,
    stdin: "ignore",
  } as const;
  const { stdout, failed } = await execa(gh, ["auth", "token", "--hostname", host], options);
  return failed ? "" : stdout.trim();
}

export function hasGiteaToken(environment: Variables): boolean {
  return GITEA_TOKENS.some((name) => environment[name]);
}

/** It asks without a token, so that another kind of host never sees one. */
async function isGitea(api: string, environment: Variables, signal: AbortSignal): Promise<boolean> {
  const client = new HttpClient(environment);
  try {
    const response = await client.fetch(`${api}/version`, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    return response.ok && typeof Object(await response.json()).version === "string";
  } catch (error) {
    if (!(error instanceof SyntaxError)) rethrowIfBug(error);
    return false;
  } finally {
    client.close();
  }
}

function hostOf(address: string | undefined): string | undefined {
  return address ? URL.parse(address.includes("://") ? address : `https://${address}`)?.hostname : undefined;
}

function trimSlashes(address = ""): string {
  return address.replace(/\/+$/, "");
}
