// The variables in an MCP server's declaration. The client finds their values, and the executor fills them in.

const VARIABLE = /\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
/**
 * A short value, a plain word, a path or an address is not masked, because that would corrupt results. An address with
 * a login, a query or a long part in its path, as a webhook's has, does not count as harmless.
 */
const HARMLESS = /^.{0,7}$|^[A-Za-z]{0,11}$|^[/~]|^https?:\/\/(?!.*\/[\w-]{20,}(\/|$))[^@?]*$/s;
const MIN_SECRET_CHARS = 8;
const SECRET_NAME =
  /(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|DSN|COOKIE|WEBHOOK)(_|$)|APIKEY|TOKEN(?!IZER|S_)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|_PWD$/i;

/** The executor fills these in with the Run's workspace. */
export const WORKSPACE_VARIABLES: readonly string[] = ["workspaceFolder", "CLAUDE_PROJECT_DIR"];

/** Replaces each `${NAME}`, `${env:NAME}` and `${NAME:-fallback}`. */
export function substituteVariables(text: string, lookUp: (name: string, fallback?: string) => string): string {
  return text.replace(VARIABLE, (_, name: string, fallback?: string) => lookUp(name, fallback));
}

export function isSecretName(name: string): boolean {
  const words = name.replace(/[.-]/g, "_").replace(/(?<=[a-z])(?=[A-Z])/g, "_");
  return SECRET_NAME.test(words);
}

/** Whether a value should be masked. Under a secret's name, even one that looks like a path should. */
export function mayBeSecret(value: string, name = ""): boolean {
  return !HARMLESS.test(value) || (isSecretName(name) && value.length >= MIN_SECRET_CHARS);
}

/** Returns a copy of plain data, with every string in it changed. */
export function mapStrings<T>(data: T, change: (text: string) => string): T {
  const walk = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(walk);
    if (typeof value === "object" && value !== null)
      return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, walk(inner)]));
    return typeof value === "string" ? change(value) : value;
  };
  return walk(data) as T;
}
