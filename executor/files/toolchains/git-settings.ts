// Finds the files that the user's git configuration refers to, without which git would behave otherwise in a sandbox.
import { dirname, resolve } from "node:path";
import { readLinkedText } from "../path-info.ts";

const REFERENCE =
  /^\s*(path|excludesfile|attributesfile|hookspath|template|templatedir|sslcainfo)\s*=\s*"?([^"#;\n]+)/gim;
const MAX_INCLUDES = 32;

/** `settings` are the given files and those that they include. */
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
