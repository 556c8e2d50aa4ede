// The build puts this module in place of `node:util`, which cli/view/text.ts imports and a browser lacks.
const ESCAPES = new RegExp(`${String.fromCharCode(27)}\\[[0-?]*[ -/]*[@-~]`, "g");

export function stripVTControlCharacters(text: string): string {
  return text.replace(ESCAPES, "");
}
