// Reads and writes nested objects by dotted names, such as "sandbox.kind".

type Tree = Record<string, unknown>;

type Nested<Key, Value> = Key extends `${infer Head}.${infer Rest}`
  ? { [Name in Head]?: Nested<Rest, Value> }
  : { [Name in Key & string]?: Value };

/**
 * Turns `{ "a.b": B; "a.c": C }` into `{ a?: { b?: B; c?: C } }`. It uses the union-to-intersection idiom: inferring
 * one parameter type from a union of functions intersects them.
 */
export type Undotted<Flat> = {
  [Key in keyof Flat]: (part: Nested<Key, Flat[Key]>) => void;
}[keyof Flat] extends (whole: infer Whole) => void
  ? Whole
  : never;

export function getKey(tree: object, key: string): unknown {
  let value: unknown = tree;
  for (const name of key.split(".")) value = (value as Tree | undefined)?.[name];
  return value;
}

export function setKey(tree: object, key: string, value: unknown): void {
  const [name = "", ...rest] = key.split(".");
  const parent = tree as Tree;
  if (rest.length === 0) {
    parent[name] = value;
    return;
  }
  parent[name] ??= {};
  setKey(parent[name] as object, rest.join("."), value);
}

/** Lists each key that is set, with its value. */
export function listKeys(tree: object, prefix = ""): [string, unknown][] {
  return Object.entries(tree).flatMap(([name, value]): [string, unknown][] => {
    if (value === undefined) return [];
    const isTree = typeof value === "object" && !Array.isArray(value);
    return isTree ? listKeys(value, `${prefix}${name}.`) : [[prefix + name, value]];
  });
}
