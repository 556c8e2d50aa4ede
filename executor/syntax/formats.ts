// Detects a file's format from its name.
import { extname } from "node:path";

export type Format = "JSON" | "JSONC" | "JSON5" | "JSON Lines" | "YAML" | "TOML" | "XML";

const EXTENSIONS: [Format, string][] = [
  ["JSON", "json ipynb geojson webmanifest har avsc sarif"],
  ["JSONC", "jsonc code-workspace code-snippets"],
  ["JSON5", "json5"],
  ["JSON Lines", "jsonl ndjson"],
  ["YAML", "yaml yml"],
  ["TOML", "toml"],
  ["XML", "xml svg xsd xsl xslt xhtml xaml wsdl rss atom plist resx nuspec csproj fsproj vbproj vcxproj targets"],
];
const BY_EXTENSION = new Map(
  EXTENSIONS.flatMap(([format, names]) => names.split(" ").map((name): [string, Format] => [`.${name}`, format])),
);
const JSONC_NAMES = [
  "[tj]sconfig[^/]*",
  "[^/]*\\.tsconfig",
  "appsettings[^/]*",
  "launchsettings",
  "\\.?devcontainer(-feature)?",
  "\\.(eslintrc|babelrc|jshintrc|oxlintrc|mocharc|markdownlint)",
  "(babel\\.config|tslint|typedoc|tsdoc(-metadata)?|api-extractor|rush|turbo|nx|deno|\\.?cspell|\\.?renovate(rc)?|pyrightconfig)",
  "(language-configuration|[^/]*-color-theme)",
  "(\\.vscode|\\.zed|\\.devcontainer|code/user)/[^/]*",
];
/** Matches the files that are named .json, but are read by programs that allow comments. */
const WITH_COMMENTS = new RegExp(`(^|/)(${JSONC_NAMES.join("|")})\\.json$`, "i");

export function formatOf(path: string): Format | undefined {
  const format = BY_EXTENSION.get(extname(path).toLowerCase());
  return format === "JSON" && WITH_COMMENTS.test(path) ? "JSONC" : format;
}
