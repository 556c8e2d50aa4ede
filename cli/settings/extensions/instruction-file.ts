// Reads one instruction file, such as an AGENTS.md, with the files that it imports by `@path`.

import { realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, relative, resolve } from "node:path";
import { isSecretName } from "../../../proto/domain/mcp-variables.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { expandHome, isWithin } from "../../../proto/sys/paths.ts";
import { createTryReading, explainUnreadable, hasEntry, type Warn } from "./mistakes.ts";
import { checkBelongsToProject, projectRootOf, type Scope, type SearchRoots } from "./places.ts";
import { readTextFile } from "./text-file.ts";

export interface InstructionFile {
  realPath: string;
  /** The path as the model and the user are shown it. */
  shownPath: string;
  text: string;
  /** The file is longer than could ever be used, and `text` has only its start. */
  isTruncated: boolean;
}

const MAX_FILE_BYTES = 256 * 1024;
const MAX_IMPORT_DEPTH = 5;
const MAX_IMPORTS = 50;
/**
 * An imported text goes to the model whole, past the tools' rules for secrets. So only kinds of file that are written
 * for reading are imported: Markdown, other documents, and the manifests that describe a project.
 */
const MARKDOWN = /^[^.].*\.(md|mdx|mdc|markdown)$/i;
const OTHER_DOCUMENT = /^[^.].*\.(txt|rst|adoc)$|^(README|CONTRIBUTING)$|^\.(cursor|windsurf|cline)rules$/i;
const MANIFEST = /^(package\.json|tsconfig\.json|pyproject\.toml|Cargo\.toml|go\.mod|Makefile)$/;
const EXPLICIT_PATH = /^(\.\.?|~)\//;

/** The files that one instruction file has led to so far. */
interface Reading {
  roots: SearchRoots;
  warn: Warn;
  /** Each file comes after those that it imports, so that its own words override theirs. */
  files: InstructionFile[];
  realPaths: Set<string>;
}

/** Returns the files that `file` imports, and last the file itself. */
export async function addImports(
  roots: SearchRoots,
  file: InstructionFile,
  scope: Scope,
  warn: Warn,
): Promise<InstructionFile[]> {
  const reading: Reading = { roots, warn, files: [], realPaths: new Set() };
  await addWithImports(reading, file, scope, 0);
  return reading.files;
}

export function readInstructionFile(roots: SearchRoots, path: string, scope: Scope, warn: Warn): InstructionFile {
  if (scope === "project") checkBelongsToProject(roots, { path });
  const { text, isTruncated } = readTextFile(path, MAX_FILE_BYTES, warn);
  const shownPath = scope === "user" ? path.replace(`${roots.userHome}/`, "~/") : relative(roots.workspace, path);
  return { realPath: realpathSync.native(path), shownPath, text: text.trim(), isTruncated };
}

async function addWithImports(reading: Reading, file: InstructionFile, scope: Scope, depth: number): Promise<void> {
  const { roots, warn, files, realPaths } = reading;
  realPaths.add(file.realPath);
  const tryReading = createTryReading((problem) => warn(`${problem} It is imported by ${file.shownPath}.`));
  for (const reference of await listReferences(file, warn)) {
    const path = resolve(dirname(file.realPath), expandHome(reference, { HOME: roots.userHome }));
    // A repository's file may import only from the repository, even if a file of the user's has imported it.
    const isRepositorysFile = isWithin(projectRootOf(roots), path) && !isWithin(roots.home, path);
    const importedScope = isRepositorysFile ? "project" : scope;
    const imported = tryReading(() => {
      if (!isImport(reference, path)) return undefined;
      // A file is loaded once, which also ends a cycle.
      if (realPaths.has(checkImportable(roots, path, importedScope))) return undefined;
      if (depth >= MAX_IMPORT_DEPTH) throw new Refusal(`${path} is more than ${MAX_IMPORT_DEPTH} imports deep.`);
      if (realPaths.size > MAX_IMPORTS) throw new Refusal(`${path} is past the limit of ${MAX_IMPORTS} imports.`);
      return readInstructionFile(roots, path, importedScope, warn);
    });
    if (imported) await addWithImports(reading, imported, importedScope, depth + 1);
  }
  if (file.text || file.isTruncated) files.push(file);
}

async function listReferences({ text, shownPath }: InstructionFile, warn: Warn): Promise<string[]> {
  if (!text.includes("@")) return [];
  const { findImportReferences } = await import("./import-references.ts");
  const references = findImportReferences(text);
  if (!references) warn(`Left out: the imports of ${shownPath}, whose Markdown is too tangled to parse.`);
  return references ?? [];
}

/** Tells a path from the other things that follow an `@`: people, decorators, packages and folders. */
function isImport(reference: string, path: string): boolean {
  if (MARKDOWN.test(basename(path))) return true;
  const isPackageName = reference.includes("/") && extname(reference) === "" && !EXPLICIT_PATH.test(reference);
  if (isPackageName) return false;
  if (!hasEntry(path)) return EXPLICIT_PATH.test(reference) || /\.(txt|rst|adoc)$/i.test(reference);
  return !explainUnreadable(path, () => statSync(path)).isDirectory();
}

/** Returns the real path, or throws if the file may not be imported. */
function checkImportable(roots: SearchRoots, path: string, scope: Scope): string {
  if (scope === "project" && !isWithin(projectRootOf(roots), path)) {
    throw new Refusal(`${path} is outside the repository.`);
  }
  const real = explainUnreadable(path, () => realpathSync.native(path));
  if ([path, real].some(roots.isReadDenied)) throw new Refusal(`${path} is one of paths.deny_read or paths.sensitive.`);
  const name = basename(real);
  const isOtherDocument = OTHER_DOCUMENT.test(name) && !isSecretName(name);
  if (MARKDOWN.test(name) || MANIFEST.test(name) || isOtherDocument) return real;
  throw new Refusal(`${path} is not a document, and may hold secrets. Write its name without the @.`);
}
