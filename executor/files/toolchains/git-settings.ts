// Finds the files that the user's git config refers to. Without them, git would behave differently in a sandbox.
import { dirname, resolve } from "node:path";
import { readLinkedText } from "../path-info.ts";

const REFERENCE =
  /^\s*(path|excludesfile|attributesfile|hookspath|template|templatedir|sslcainfo)\s*=\s*"?([^"#;\n]+)/gim;
const MAX_INCLUDES = 32;

/** Returns the given config files with their includes as `settings`, and the other referenced paths as `readable`. */
export function followGitSettings(files: string[], home: string): { settings: string[]; readable: string[] } {
  const settings = [...files];
  const readable: string[] = [];
  for (const file of settings) {
    for (const [, key = "", value = ""] of readLinkedText(file).matchAll(REFERENCE)) {
      const spelled = value.trim().replace(/^~(?=\/)/, () => home);
      const path = resolve(dirname(file), spelled);
      const isInclude = key.toLowerCase() === "path";
      if (isInclude && !settings.includes(path) && settings.length < MAX_INCLUDES) settings.push(path);
      if (!isInclude && spelled.startsWith("/")) readable.push(path);
    }
  }
  return { settings, readable };
}
