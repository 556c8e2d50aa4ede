const MAX_NAMED_FILES = 50;

/** Returns a line that names some files after a title, or an empty text if there are none. */
export function describePaths(title: string, paths: readonly string[]): string {
  if (paths.length === 0) return "";
  const names = paths.slice(0, MAX_NAMED_FILES);
  const more = paths.length > names.length ? `, and ${paths.length - names.length} more` : "";
  return `${title}: ${names.join(", ")}${more}`;
}
