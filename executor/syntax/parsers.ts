// A bundle of its own. It has its own copy of every class, so only plain data leaves it.
export { cellSources } from "./cells.ts";
export { describeSyntax } from "./check.ts";
