/** Joins the first `most` names, and counts the rest. `count` is given if `names` is already only a part of them. */
export function listSome(names: readonly string[], most: number, count: number = names.length): string {
  const named = names.slice(0, most);
  return named.join(", ") + (count > named.length ? ` and ${count - named.length} more` : "");
}
