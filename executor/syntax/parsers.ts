// This file is a separate bundle. It has its own copy of every class, so only plain data may leave it.
export { cellSources } from "./cells.ts";
export { describeSyntax } from "./check.ts";
