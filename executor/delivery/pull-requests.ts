// Opens and looks up pull requests on GitHub or Gitea, whose APIs agree on all that is used here.
import * as z from "zod";
import { refusal } from "../../proto/domain/problems/index.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import { HttpClient } from "../network/http-client.ts";
import { DESCRIPTION_MARK } from "./description.ts";
import type { Forge } from "./destination.ts";
import { findToken } from "./forge.ts";
import type { UserGit } from "./user-git.ts";

const TIMEOUT_MS = 30_000;
/** Gitea gives at most this many, by default. */
const PAGE_SIZE = 50;
const MAX_PAGES = 200;
const MAX_CAUSE_CHARS = 500;
/** A pull request is refused as a duplicate if an earlier try has opened it after all. The next try then finds it. */
const TRANSIENT_FAILURE = /^HTTP (408|409|429|5\d\d)|already exists|rate limit/i;

const PullRequest = z.object({
  number: z.int(),
  html_url: z.url({ protocol: /^https?$/ }),
  body: z.string().nullish(),
  head: z.object({ ref: z.string(), repo: z.object({ id: z.number() }).nullish() }),
  base: z.object({ repo: z.object({ id: z.number() }).nullish() }),
});

type PullRequest = z.infer<typeof PullRequest>;

const MergeState = z.object({
  merged: z.boolean(),
  merge_commit_sha: z
    .string()
    .regex(/^[\da-f]*$/)
    .nullish(),
  head: z.object({ sha: z.string() }),
});

export interface MergedPullRequest {
  /** The branch's tip as it was merged. */
  head: string;
  /** The commit with which the base branch got it. */
  commit: string;
}

export interface WantedPullRequest {
  head: string;
  base: string;
  title: string;
  body: string;
}

/** Whether the forge has failed in a way that time may mend. */
export function isForgeAway(error: unknown): boolean {
  return (
    error instanceof Refusal &&
    error.problem?.code === "forgeFailed" &&
    TRANSIENT_FAILURE.test(error.problem.values.cause ?? "")
  );
}

export class PullRequests {
  readonly #forge: Forge;
  readonly #token: string;
  readonly #environment: Record<string, string>;
  readonly #signal: AbortSignal;

  static async connect(git: UserGit, forge: Forge, signal: AbortSignal): Promise<PullRequests> {
    const token = await findToken(git, forge);
    if (!token) throw refusal(forge.kind === "github" ? "noGithubToken" : "noGiteaToken", { host: forge.host });
    return new PullRequests(forge, token, git.environment, signal);
  }

  private constructor(forge: Forge, token: string, environment: Record<string, string>, signal: AbortSignal) {
    this.#forge = forge;
    this.#token = token;
    this.#environment = environment;
    this.#signal = signal;
  }

  /** Throws if the forge refuses the token. */
  async checkAccess(branch: string): Promise<void> {
    await this.#listPage(branch, 1);
  }

  /** Returns the address of the branch's open pull request, which is opened only if there is none. */
  async openOrUpdate(wanted: WantedPullRequest): Promise<string> {
    const open = await this.#findOpen(wanted.head);
    // The evidence has to be that of the newest commit, but a description that a person wrote is theirs.
    if (open?.body?.startsWith(DESCRIPTION_MARK))
      await this.#call(`PATCH /pulls/${open.number}`, { body: wanted.body }, z.unknown());
    if (open) return open.html_url;
    failpoint("at a delivery", "before the pull request");
    const opened = await this.#call("POST /pulls", wanted, PullRequest);
    failpoint("at a delivery", "after the pull request");
    return opened.html_url;
  }

  /** Returns undefined unless the address is that of a merged pull request of this repository. */
  async findMerged(address: string): Promise<MergedPullRequest | undefined> {
    const [, path = "", number] = /\/([^/]+\/[^/]+)\/pulls?\/(\d+)$/.exec(address) ?? [];
    if (path.toLowerCase() !== `${this.#forge.owner}/${this.#forge.repository}`.toLowerCase()) return undefined;
    const { merged, merge_commit_sha: commit, head } = await this.#call(`GET /pulls/${number}`, {}, MergeState);
    return merged && commit ? { head: head.sha, commit } : undefined;
  }

  async #findOpen(branch: string): Promise<PullRequest | undefined> {
    for (let page = 1; page <= MAX_PAGES; page += 1) {
      const listed = await this.#listPage(branch, page);
      // A fork may have a branch of the same name.
      const found = listed.find(({ head, base }) => head.ref === branch && head.repo?.id === base.repo?.id);
      if (found || listed.length === 0 || this.#forge.kind === "github") return found;
    }
    return undefined;
  }

  /** Only GitHub can list the pull requests of one branch. */
  #listPage(branch: string, page: number): Promise<PullRequest[]> {
    const { kind, owner } = this.#forge;
    const query = kind === "github" ? { head: `${owner}:${branch}` } : { page, limit: PAGE_SIZE };
    return this.#call("GET /pulls", { state: "open", ...query }, z.array(PullRequest));
  }

  async #call<Answer>(route: string, parameters: object, schema: z.ZodType<Answer>): Promise<Answer> {
    const { api: baseUrl, owner, repository: repo, host } = this.#forge;
    const { request } = await import("@octokit/request");
    const client = new HttpClient(this.#environment);
    const signal = AbortSignal.any([this.#signal, AbortSignal.timeout(TIMEOUT_MS)]);
    try {
      const headers = { authorization: `token ${this.#token}` };
      const options = { ...parameters, baseUrl, owner, repo, headers, request: { fetch: client.fetch, signal } };
      const { data, status } = await request(route.replace(" /", " /repos/{owner}/{repo}/"), options);
      const parsed = schema.safeParse(data);
      if (parsed.success && status < 300) return parsed.data;
      throw Object.assign(
        new Error(status < 300 ? "The answer is not that of its API." : "The repository has moved."),
        { status },
      );
    } catch (error) {
      this.#signal.throwIfAborted();
      // The library gives the status 500 to a server that was not reached, and none to one that timed out.
      const status = signal.aborted ? 408 : Object(error).status;
      const cause = `HTTP ${status}: ${messageOf(error).replaceAll(this.#token, "…").slice(0, MAX_CAUSE_CHARS)}`;
      throw refusal("forgeFailed", { host, repository: `${owner}/${repo}`, cause });
    } finally {
      client.close();
    }
  }
}
