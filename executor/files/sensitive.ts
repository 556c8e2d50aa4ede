// Recognises files that contain secrets, by name and location. For a single file, the broker decides whether it may be
// shown. Code that lists or mounts many files at once applies the same policy through PathRules.
import { homedir } from "node:os";
import { basename, isAbsolute, join, resolve } from "node:path";
import { createPathTest, findLiteralBase, type PathTest } from "../../proto/domain/path-patterns.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Policy } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";

const SENSITIVE = [
  /^\.env([._-].*|rc)?$|\.env$|^\.dev\.vars(\..*)?$/i,
  /^(credentials\.(json|xml)|service-account\.json|secrets\.(ya?ml|toml|json))$/i,
  /^application-(local|secret)\.(properties|ya?ml)$/i,
  /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(pem|key|ppk|p12|pfx|jks|keystore|tfstate)$/i,
  /^\.(netrc|pgpass|pypirc|git-credentials)$/i,
];
/** One pattern is faster than five, and a search tries it on every name in a tree. */
const ANY_SENSITIVE = new RegExp(SENSITIVE.map(({ source }) => source).join("|"), "i");
/** Each matches the name of a copy that an editor, a tool or a person has made, and captures the original's name. */
const COPIES = [
  /^(.+?)(?:\.~\d+)?~$/,
  /^#(.+)#$/,
  /^\.(.+)\.sw[a-p]$/,
  /^(.+?)[._ -](?:bak|bkp|backup|old|orig|save|copy|tmp)(?:[. ]?\d+)?$/,
  /^(.+?)(?: \(\d+\)|\.\d+)$/,
];
const ANY_COPY = new RegExp(COPIES.map(({ source }) => source).join("|"), "i");
/** Exceptions to SENSITIVE: samples, type declarations and public certificates. */
const HARMLESS =
  /(^|[._-])(example|sample|template|dist)(\.env)?$|\.d\.ts$|^(ca|cacert|ca-bundle|cert|chain|fullchain|public)\.pem$/i;

/**
 * These are relative to a home directory. Shell rc files and histories are listed because people export API keys there.
 */
const HOME_CREDENTIALS = `
  .ssh .gnupg .password-store .1password .pki .local/share/keyrings Library/Keychains
  .aws .azure .config/gcloud .oci .kube .docker .colima .lima .orbstack .config/containers/auth.json
  .terraform.d/credentials.tfrc.json .vault-token .config/doctl .config/rclone .config/op .config/sops
  .config/gh .config/hub .config/glab-cli .config/github-copilot .config/git/credentials .git-credentials
  .netrc .pgpass .my.cnf .pypirc .npmrc .cargo/credentials .cargo/credentials.toml .gem/credentials
  .cache/huggingface/token .qi .codex/auth.json .claude/.credentials.json .claude.json .gemini
  .local/share/opencode/auth.json .pi/agent/auth.json
  .mozilla .config/google-chrome .config/chromium .Xauthority
  .profile .bashrc .bash_profile .zshrc .zshenv .zprofile .config/fish
  .bash_history .zsh_history .local/share/fish .python_history .node_repl_history .psql_history .mysql_history`
  .trim()
  .split(/\s+/);
/** Root owns these, so it can read them even without capabilities. Anyone can read the keychains of macOS. */
const SYSTEM_CREDENTIALS = [
  "/etc/shadow",
  "/etc/shadow-",
  "/etc/gshadow",
  "/etc/ssl/private",
  "/Library/Keychains",
  ...["rsa", "ecdsa", "ed25519"].map((kind) => `/etc/ssh/ssh_host_${kind}_key`),
];

const ACCOUNT_HOME: string = findAccountHome();

/** What a Run's policy says about paths. */
export interface PathRules {
  /** The file may contain secrets, so reading it needs the user's permission, whether or not they have given it. */
  sensitive: PathTest;
  /** The user has allowed the file to be read. */
  revealed: PathTest;
  /** The file is sensitive, and has not been revealed. */
  withheld: PathTest;
  /** The policy's `denyRead` matches the path. Unlike `withheld`, this is not lifted by revealing the file. */
  unreadable: PathTest;
  /** The policy's `denyWrite` matches the path. */
  unwritable: PathTest;
  /** True for a directory where the tests above can only match entries with sensitive names. It enables a fast path. */
  dependsOnlyOnNameIn: PathTest;
  /** The well-known locations of credentials outside projects. They need not exist. */
  credentials: string[];
}

/** Building the rules costs more than most tool calls do, and every Step needs the same few, so they are cached. */
const cachedRules = new Map<string, PathRules>();
const MAX_CACHED_RULES = 32;

export function pathRulesOf(scope: Scope): PathRules {
  const key = JSON.stringify([scope.workspace, scope.environment.HOME, scope.policy]);
  if (cachedRules.size > MAX_CACHED_RULES) cachedRules.clear();
  const rules = cachedRules.get(key) ?? makePathRules(scope);
  cachedRules.set(key, rules);
  return rules;
}

function makePathRules({ workspace, environment, policy = Policy.create() }: Scope): PathRules {
  const homes = homesOf(environment);
  const credentials = [
    ...homes.flatMap((home) => HOME_CREDENTIALS.map((name) => join(home, name))),
    ...SYSTEM_CREDENTIALS,
  ].filter(
    // A location that contains the workspace is exempt, because the user chose to work there.
    (place) => !isWithin(place, workspace),
  );
  const listed = createPathTest(policy.sensitive, workspace, "forbid");
  const revealed = createPathTest(policy.reveal, workspace, "allow");
  const holdsNoCredentials = !credentials.some((place) => isWithin(workspace, place));
  const isPlainWorkspace = (path: string): boolean => holdsNoCredentials && isWithin(workspace, path);
  const sensitive = (path: string): boolean =>
    isSensitiveName(basename(path)) ||
    listed(path) ||
    (!isPlainWorkspace(path) && credentials.some((place) => isWithin(place, path)));
  const forbidsByPattern = [policy.sensitive, policy.denyRead, policy.denyWrite].flat().length > 0;
  const revealBases = policy.reveal.map((pattern) => resolve(workspace, findLiteralBase(pattern).base));
  const dependsOnlyOnNameIn = (directory: string): boolean =>
    !forbidsByPattern &&
    !overlapsAny(directory, revealBases) &&
    (isPlainWorkspace(directory) || !overlapsAny(directory, credentials));
  return {
    sensitive,
    revealed,
    withheld: (path): boolean => sensitive(path) && !revealed(path),
    unreadable: createPathTest(policy.denyRead, workspace, "forbid"),
    unwritable: createPathTest(policy.denyWrite, workspace, "forbid"),
    dependsOnlyOnNameIn,
    credentials,
  };
}

function overlapsAny(directory: string, places: readonly string[]): boolean {
  return places.some((place) => isWithin(place, directory) || isWithin(directory, place));
}

/** Returns the Run's $HOME, and the OS account's home directory if that differs. */
export function homesOf({ HOME = "" }: Scope["environment"]): string[] {
  return [...new Set([HOME, ACCOUNT_HOME])].filter(isAbsolute);
}

/**
 * The executor runs without $HOME, so `homedir` reads the passwd entry. Returns "" if there is none, which is common in
 * containers.
 */
function findAccountHome(): string {
  try {
    return homedir();
  } catch {
    return "";
  }
}

export function isHarmlessSample(path: string): boolean {
  return HARMLESS.test(basename(path));
}

export function isSensitiveName(name: string): boolean {
  if (ANY_SENSITIVE.test(name)) return !isHarmlessSample(name);
  const original = ANY_COPY.exec(name)?.slice(1).find(Boolean);
  return original !== undefined && isSensitiveName(original);
}
