// The build substitutes this module for `node:util`, which cli/view/text.ts imports but browsers do not have.
const ESCAPES = new RegExp(`${String.fromCharCode(27)}\\[[0-?]*[ -/]*[@-~]`, "g");

export function stripVTControlCharacters(text: string): string {
  return text.replace(ESCAPES, "");
}
