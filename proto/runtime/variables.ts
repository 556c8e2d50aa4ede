// The variables in an MCP server's declaration. The client finds their values, and the executor fills them in.

const VARIABLE = /\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
/** Masking a path, an address or a plain word would corrupt results. */
const HARMLESS = /^.{0,7}$|^[A-Za-z]{0,11}$|^[/~]|^https?:\/\/[^@?]*$/s;

export function substitute(text: string, lookUp: (name: string, fallback?: string) => string): string {
  return text.replace(VARIABLE, (_, name: string, fallback?: string) => lookUp(name, fallback));
}

export function mayBeSecret(value: string): boolean {
  return !HARMLESS.test(value);
}

/** Plain data, with every string in it changed. */
export function mapTexts<T>(data: T, change: (text: string) => string): T {
  const walk = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(walk);
    if (typeof value === "object" && value !== null)
      return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, walk(inner)]));
    return typeof value === "string" ? change(value) : value;
  };
  return walk(data) as T;
}
