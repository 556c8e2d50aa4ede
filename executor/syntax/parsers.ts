// This file is a separate bundle with its own copy of every class, so `instanceof` fails across it. Return plain data.
export { cellSources } from "./cells.ts";
export { describeSyntax } from "./check.ts";
export { parseJunit } from "./junit.ts";
export { formatSettings, parseSettings } from "./settings.ts";
