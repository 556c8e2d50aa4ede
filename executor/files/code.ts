// Tells source code from data, by a file's name.

const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|pyi?|go|rs|java|kts?|scala|groovy|[ch](c|h|pp|xx)?|cs|swift|rb|php|sh|bash|pl|lua|exs?|hs|ml|zig|dart|sql|proto|html?|s?css)$/;

export function isCode(path: string): boolean {
  return CODE.test(path);
}
