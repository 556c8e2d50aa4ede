// Decides which secrets are masked in a tool call's result, in addition to the providers' API keys (`scope.secrets`). A
// value is a candidate if it appears in a file or environment variable that is withheld from the Run, or if it matches
// a vendor's token format. A candidate is masked unless it also appears in the project's source, or in a file that the
// user has revealed. The kernel later unmasks the values that the user or the model wrote themselves.

import { createHash } from "node:crypto";
import { findSecretValuesInSensitiveText } from "../../proto/domain/credentials.ts";
import { findSecrets, fingerprintOf, maskAll, maskOf, maskText } from "../../proto/domain/secrets.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Fingerprint, PreparedCall, Result, SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { sealingKey } from "../../proto/sys/seal.ts";
import { runJob } from "../base/jobs/run.ts";
import { startsPrograms } from "../base/programs.ts";
import { tryLstat } from "../files/path-info.ts";
import { pathDependenciesOf } from "../files/toolchains/path-dependencies.ts";
import { FIND_SECRET_VALUES, MASK_DATA } from "./jobs.ts";
import { SecretSources } from "./sources.ts";
import { TrackedFiles, type UsersTextFilter } from "./tracked-files.ts";
import { vendorTokensIn } from "./vendor-tokens.ts";

/**
 * Matches the git commands that may print old file content, which includes any alias. The excluded common ones only do
 * so in a patch, so for them the history is searched only if the output contains one.
 */
const READS_HISTORY = /\bgit\b(?!\s+(status|add|commit|rev-parse|ls-files)\b)/;
const PATCH = /^diff --git /m;

/** The state that is shared by the tool calls of one Run segment. */
interface RunSecrets {
  segment: string;
  pathDependencies: string[];
  sources: SecretSources;
  tracked: TrackedFiles;
  /** The fingerprints of the sources' values, in the same order. */
  fingerprints: Fingerprint[];
}

export class Secrets {
  readonly #home: string;
  readonly #filterUsersTexts: UsersTextFilter;
  readonly #runs = new Map<string, RunSecrets>();
  #salt: string | undefined;

  constructor(home: string, filterUsersTexts: UsersTextFilter) {
    this.#home = home;
    this.#filterUsersTexts = filterUsersTexts;
  }

  /** Call this before the tool runs, because it may delete a file whose secret it prints. */
  async forCall(scope: Scope, call: Pick<PreparedCall, "tool" | "resources">): Promise<CallSecrets> {
    const { id } = required(scope.session, "session");
    const known = this.#runs.get(id);
    const run = known?.segment === scope.segment ? known : this.#beginSegment(scope);
    this.#runs.set(id, run);
    const secrets = new CallSecrets(scope, call, run, this.#saltOfHome());
    await secrets.collectBefore();
    return secrets;
  }

  /** Masks vendor tokens in output that a crashed executor stored. All other secrets in it are already masked. */
  maskVendorTokens(text: string): string {
    const fingerprints = vendorTokensIn(text).map((value) => fingerprintOf(value, this.#saltOfHome()));
    return maskText(text, fingerprints).text;
  }

  release({ id }: SessionRef): void {
    this.#runs.delete(id);
  }

  #beginSegment(scope: Scope): RunSecrets {
    const tracked = new TrackedFiles(this.#home, scope, this.#filterUsersTexts);
    const pathDependencies = pathDependenciesOf(this.#home, scope);
    return {
      segment: scope.segment,
      pathDependencies,
      sources: new SecretSources(this.#home),
      tracked,
      fingerprints: [],
    };
  }

  /** All executors of a home use the same salt, so that a secret always gets the same mask. */
  #saltOfHome(): string {
    this.#salt ??= createHash("sha256")
      .update("masks")
      .update(sealingKey(statePath(this.#home)))
      .digest("hex");
    return this.#salt;
  }
}

/** Masks the output of one call. */
export class CallSecrets {
  readonly #scope: Scope;
  readonly #run: RunSecrets;
  readonly #salt: string;
  readonly #files: string[];
  /** The call's paths that are directories. It may read any file below them. */
  readonly #directories: string[];
  readonly #startsPrograms: boolean;
  readonly #readsHistory: boolean;
  readonly #masked = new Map<string, Fingerprint>();
  #collectedAfter: Promise<void> | undefined;

  constructor(
    scope: Scope,
    { tool, resources }: Pick<PreparedCall, "tool" | "resources">,
    run: RunSecrets,
    salt: string,
  ) {
    this.#scope = scope;
    this.#run = run;
    this.#salt = salt;
    this.#files = resources.flatMap(({ kind, name, area }) => (kind === "file" && area !== "temporary" ? name : []));
    this.#startsPrograms = startsPrograms({ resources });
    this.#directories = this.#files.filter((path) => tryLstat(path)?.isDirectory());
    this.#readsHistory = tool === "git" || resources.some(({ name }) => READS_HISTORY.test(name));
  }

  /**
   * Every possible secret, without the check against the project's source. Use it for streamed output, which cannot
   * wait for that check, and for stored files.
   */
  get possibleSecrets(): Fingerprint[] {
    return [...this.#scope.secrets, ...this.#variableCandidates(), ...this.#fileCandidates()];
  }

  async collectBefore(): Promise<void> {
    const { sources } = this.#run;
    if (this.#directories.length > 0) await sources.search(this.#scope, this.#directories);
    else await sources.examine(this.#scope, this.#files);
    // The command may drop the stash that it prints.
    if (this.#readsHistory) await sources.searchHistory(this.#scope);
  }

  /** Masks output before it is truncated or stored. */
  async mask(text: string): Promise<{ text: string; count: number }> {
    const { data, count } = await this.#maskAll(text, text);
    return { text: data, count };
  }

  /** Masks each text in a value that is about to be stored. */
  async maskData<T>(data: T): Promise<T> {
    return (await this.#maskAll(data, joinTexts(data))).data;
  }

  async maskResult(result: Result): Promise<Result> {
    const texts = [result.output, result.diff, ...result.instructions.map(({ text }) => text)];
    const { data, count } = maskAll(result, await this.#selectSecretsIn(texts.join("\n")));
    const masks = [...this.#masked.values()].filter(({ hash }) => `${data.output}${data.diff}`.includes(maskOf(hash)));
    return { ...data, masks, masked: result.masked + count };
  }

  /** Returns the secrets in a text that is to be published. Those that the user has revealed to the model count too. */
  async findUnpublishable(text: string): Promise<string[]> {
    const revealed = this.#run.sources.revealedTexts(this.#scope, []).flatMap(findSecretValuesInSensitiveText);
    return [...(await this.#findValues(text)), ...revealed.filter((value) => text.includes(value))];
  }

  async maskForPublishing<T>(data: T): Promise<T> {
    const values = await this.findUnpublishable(joinTexts(data));
    return maskAll(data, [...this.#scope.secrets, ...values.map((value) => fingerprintOf(value, this.#salt))]).data;
  }

  /** Returns the secrets in the text, other than providers' keys, even those that a source file has too. */
  async #findValues(text: string): Promise<string[]> {
    const candidateLists = [this.#variableCandidates(), this.#fileCandidates()];
    const input = { text, apiKeys: this.#scope.secrets, candidateLists };
    return (await runJob(FIND_SECRET_VALUES, input, text.length)).values;
  }

  /** `text` has all the texts that are in `data`. */
  async #maskAll<T>(data: T, text: string): Promise<{ data: T; count: number }> {
    const secrets = await this.#selectSecretsIn(text);
    if (secrets.length === 0) return { data, count: 0 };
    const masked = await runJob(MASK_DATA, { data, secrets }, text.length);
    return { data: masked.data as T, count: masked.count };
  }

  /** Returns the secrets to mask in the text, including the providers' API keys. */
  async #selectSecretsIn(text: string): Promise<Fingerprint[]> {
    const scope = this.#scope;
    const { sources, tracked } = this.#run;
    if (text.trim() === "") return scope.secrets;
    // The command may have written a new secret to a file, so the files are searched again.
    if (this.#startsPrograms) this.#collectedAfter ??= sources.search(scope, this.#listReachableDirectories());
    await this.#collectedAfter;
    if (this.#startsPrograms && !this.#readsHistory && PATCH.test(text)) await sources.searchHistory(scope);
    const found = await this.#findValues(text);
    if (found.length === 0) return scope.secrets;
    const revealed = sources.revealedTexts(scope, this.#files);
    const unrevealed = found.filter((value) => !revealed.some((content) => content.includes(value)));
    const isWithheld = (value: string): boolean =>
      sources.values.has(value) || findSecrets(value, this.#variableCandidates()).length > 0;
    const inSource = new Set(await tracked.filterInSource(scope, unrevealed, sources.repositories, isWithheld));
    for (const value of unrevealed) {
      if (!inSource.has(value)) this.#masked.set(value, fingerprintOf(value, this.#salt));
    }
    return [...scope.secrets, ...this.#masked.values()];
  }

  /** Lists the directories outside the project that a command can read. The user can add more during the Run. */
  #listReachableDirectories(): string[] {
    const { mounts = [], writable = [] } = this.#scope.policy ?? {};
    return [...mounts.map(({ path }) => path), ...writable, ...this.#run.pathDependencies];
  }

  #variableCandidates(): Fingerprint[] {
    return this.#scope.withheld?.variables.flatMap(({ secrets }) => secrets) ?? [];
  }

  #fileCandidates(): Fingerprint[] {
    const run = this.#run;
    if (run.fingerprints.length < run.sources.values.size) {
      const fresh = [...run.sources.values].slice(run.fingerprints.length);
      run.fingerprints = [...run.fingerprints, ...fresh.map((value) => fingerprintOf(value, this.#salt))];
    }
    return run.fingerprints;
  }
}

/** Returns one text in which every secret of the data's texts can be found. */
function joinTexts(data: unknown): string {
  if (typeof data === "string") return data;
  return typeof data === "object" && data !== null ? Object.values(data).map(joinTexts).join("\n") : "";
}
