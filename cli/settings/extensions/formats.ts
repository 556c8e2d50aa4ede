// These parsers are a bundle of their own, which is loaded for the first file that needs one.
export { type ParseError, parse as parseJsonc, printParseErrorCode, visit as visitJsonc } from "jsonc-parser";
export { parse as parseYaml } from "yaml";
