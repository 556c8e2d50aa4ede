const ESCAPES = new RegExp(`${String.fromCharCode(27)}\\[[0-?]*[ -/]*[@-~]`, "g");

/** In place of Node's own. */
export function stripVTControlCharacters(text: string): string {
  return text.replace(ESCAPES, "");
}
