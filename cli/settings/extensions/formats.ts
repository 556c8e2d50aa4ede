// A bundle of its own, loaded for the first file that needs it.
export { type ParseError, parse as parseJsonc, printParseErrorCode, visit as visitJsonc } from "jsonc-parser";
export { parse as parseYaml } from "yaml";
