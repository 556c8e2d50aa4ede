// Reads and writes a package manifest, such as package.json, as data. Its layout and comments are lost, which is
// harmless in a throwaway view.
import { type ParseError, parse as parseJson } from "jsonc-parser";
import { parse as parseToml, stringify as stringifyToml, TomlError } from "smol-toml";

type SettingsFormat = "json" | "toml";

/** Returns undefined if the text is not valid. An empty text has no settings. */
export function parseSettings(format: SettingsFormat, text: string): Record<string, unknown> | undefined {
  const withoutMark = text.replace(/^\ufeff/, "");
  if (format === "json") {
    const errors: ParseError[] = [];
    const value: unknown = parseJson(withoutMark, errors, { allowTrailingComma: true, allowEmptyContent: true });
    return errors.length === 0 ? Object(value) : undefined;
  }
  try {
    return parseToml(withoutMark);
  } catch (error) {
    if (error instanceof TomlError) return undefined;
    throw error;
  }
}

export function formatSettings(format: SettingsFormat, settings: Record<string, unknown>): string {
  return `${format === "json" ? JSON.stringify(settings, null, 2) : stringifyToml(settings)}\n`;
}
