// Writes the SDK's published types: cli/sdk/api.d.ts, with the options from the table of settings written out.
import { readFileSync, writeFileSync } from "node:fs";
import { tsImport } from "tsx/esm/api";

/** @typedef {import("../../cli/settings/setting.ts").Setting} Setting */

const TABLE_IMPORT = /^\/\/ The build .*\nimport type \{ TableOptions \}.*\n/m;
const SETTINGS_HEAD = "export interface Settings extends TableOptions {\n";

/** @param {Setting["type"]} type @returns {string} */
function toTypeScript(type) {
  switch (type.kind) {
    case "switch":
      return "boolean";
    case "text":
    case "name":
    case "systemPrompt":
    case "address":
      return "string";
    case "choice":
      return type.choices.map((choice) => JSON.stringify(choice)).join(" | ");
    case "count":
    case "dollars":
    case "duration":
      return "number";
    case "grants":
      return "readonly Grant[]";
    case "checks":
      return "string | readonly string[]";
    case "commandRules":
    case "paths":
    case "hosts":
    case "variables":
      return "readonly string[]";
  }
}

/** @param {Setting} setting @returns {string} */
function declareOption({ sdkOption, type }) {
  const comment = type.kind === "dollars" ? "  /** In US dollars. */\n" : "";
  return `${comment}  ${sdkOption}?: ${toTypeScript(type)};\n`;
}

/** @param {readonly Setting[]} settings @returns {string} */
export function renderSdkTypes(settings) {
  const source = readFileSync(new URL("../../cli/sdk/api.d.ts", import.meta.url), "utf8");
  if (!TABLE_IMPORT.test(source) || !source.includes(SETTINGS_HEAD))
    throw new Error("cli/sdk/api.d.ts must import TableOptions, and its Settings must extend that.");
  const options = settings.filter(({ sdkOption }) => sdkOption).map(declareOption);
  return source.replace(TABLE_IMPORT, "").replace(SETTINGS_HEAD, `export interface Settings {\n${options.join("")}`);
}

/** @returns {Promise<void>} */
export async function writeSdkTypes() {
  const { SETTINGS } = await tsImport("../../cli/settings/table.ts", import.meta.url);
  const types = renderSdkTypes(SETTINGS);
  for (const ending of ["cts", "mts"]) writeFileSync(`dist/sdk.d.${ending}`, types);
}
