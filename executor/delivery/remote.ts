// Asks a remote for its branches, fetches from it and pushes to it. git is given the address that was fixed at the
// Run's start, and never the remote's name, so no setting of the repository's has a say.
import { refusal } from "../../proto/domain/problems/index.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import { GitFailure } from "../files/git/writer.ts";
import type { RemoteAddress } from "./destination.ts";
import { findToken } from "./forge.ts";
import { isHttp, readLogin, withoutLogin } from "./remote-url.ts";
import type { Setting, UserGit } from "./user-git.ts";

const LISTING_TIMEOUT_MS = 60_000;
/** A filtered fetch needs a name for the address, if that is a path. */
const ALIAS = "qi-delivery";
const PROTOCOLS = "file:git:http:https:ssh";
const NEEDS_LOGIN = /could not read (Username|Password)|Authentication failed|HTTP 40[13]|error: 40[13]|not found/i;
const TRANSIENT_FAILURE =
  /timed out|Could not resolve|Connection (refused|reset|closed)|Failed to connect|unreachable|hung up|Empty reply|early EOF|(HTTP|error:) (429|5\d\d)|cannot lock ref|failed to update ref/i;

export interface RemoteBranches {
  /** It is empty if the remote names none. */
  defaultBranch: string;
  /** Each branch's commit. */
  tips: Map<string, string>;
}

/** Whether the remote has failed in a way that time may mend. */
export function isRemoteAway(error: unknown): boolean {
  return error instanceof Refusal && error.problem?.code === "remoteFailed" && TRANSIENT_FAILURE.test(error.message);
}

export class Remote {
  readonly #git: UserGit;
  readonly #address: RemoteAddress;
  readonly #signal: AbortSignal;

  constructor(git: UserGit, address: RemoteAddress, signal: AbortSignal) {
    this.#git = git;
    this.#address = address;
    this.#signal = signal;
  }

  get name(): string {
    return this.#address.name;
  }

  /** It refuses if `branch` is the remote's default branch. */
  async listBranches(branch: string): Promise<RemoteBranches> {
    const printed = await this.#run(["ls-remote", "--symref"], ["HEAD", "refs/heads/*"], LISTING_TIMEOUT_MS);
    const tips = new Map(
      [...printed.matchAll(/^([\da-f]+)\trefs\/heads\/(.+)$/gm)].map(([, id = "", name = ""]) => [name, id]),
    );
    // The HEAD of a bare repository may name a branch that was never made.
    const usual = ["main", "master"].filter((name) => tips.has(name));
    const named = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(printed)?.[1];
    const defaults = named ? [named] : usual;
    if (defaults.includes(branch)) throw refusal("branchIsDefault", { branch, remote: this.#address.name });
    if (tips.size === 0) throw refusal("remoteIsEmpty", { remote: this.#address.name });
    return { defaultBranch: defaults[0] ?? "", tips };
  }

  /** Adds the commits of a branch to the repository if that lacks them. No ref changes. */
  async fetch(branch: string, tip: string): Promise<void> {
    if (await this.#git.findCommit(tip)) return;
    // Without a filter, the remote assumes that a clone has all of its commits' files, and could send deltas against
    // files that a partial clone lacks.
    const isPartial = (await this.#git.readSetting(`remote.${this.#address.name}.promisor`)) === "true";
    const filter = isPartial ? ["--filter=blob:none"] : [];
    await this.#run(["fetch", "--no-tags", "--no-recurse-submodules", ...filter], [`refs/heads/${branch}`]);
  }

  /** Does nothing if the remote's branch already has the commit. It never forces. */
  async push(branch: string, commit: string): Promise<void> {
    const tip = (await this.listBranches(branch)).tips.get(branch);
    if (tip) await this.fetch(branch, tip);
    if (tip && (await this.#git.isAncestor(commit, tip))) return;
    failpoint("at a delivery", "before the push");
    // The user's global settings could otherwise send their tags and submodules along.
    await this.#run(
      ["push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"],
      [`${commit}:refs/heads/${branch}`],
    );
    failpoint("at a delivery", "after the push");
  }

  /** The user's credential helper or SSH agent comes first. Only if the remote wants more is it given a token. */
  async #run(command: string[], names: string[], timeoutMs?: number): Promise<string> {
    const { name, url } = this.#address;
    const git = this.#git;
    const run = async (settings: Setting[]): Promise<string> => {
      const variables = {
        ...(await git.withUsersSettings([[`remote.${ALIAS}.url`, url], ...settings])),
        GIT_ALLOW_PROTOCOL: PROTOCOLS,
      };
      return git.ask([...command, "--", ALIAS, ...names], { variables, timeoutMs, signal: this.#signal });
    };
    try {
      return await run([]).catch(async (error: unknown) => {
        const login = error instanceof GitFailure && NEEDS_LOGIN.test(error.message) && (await this.#findLogin());
        if (!login) throw error;
        return run(this.#logInWith(login));
      });
    } catch (error) {
      throw error instanceof GitFailure ? refusal("remoteFailed", { remote: name, cause: error.message }) : error;
    }
  }

  /** A login that is part of the remote's address is read again here, so that it is in no log. */
  async #findLogin(): Promise<string> {
    const { name, url, forge } = this.#address;
    if (!isHttp(url)) return "";
    const configured = await this.#git.readSetting(`remote.${name}.url`);
    const inAddress = withoutLogin(configured) === url ? readLogin(configured) : "";
    const token = forge && new URL(url).hostname === forge.host ? await findToken(this.#git, forge) : "";
    const hasOnlyName = inAddress.endsWith(":");
    return token && (!inAddress || hasOnlyName) ? `x-access-token:${token}` : inAddress;
  }

  /** A header, unlike a password, is not handed to a credential helper to store. It goes to this address alone. */
  #logInWith(login: string): Setting[] {
    return [
      [`http.${this.#address.url}.extraHeader`, `Authorization: Basic ${Buffer.from(login).toString("base64")}`],
      ["http.followRedirects", "false"],
    ];
  }
}
