// Recognises dependency and build-output directories by name. Changes there are recorded and undone like any other. The
// names only affect how changes are reported, and whether an undo merges around later edits.

/** Dependency directories and caches. They are treated as git-ignored even if no .gitignore lists them. */
const ALWAYS_IGNORED = ["node_modules", ".venv", "__pycache__", ".pytest_cache"];
/**
 * Build output and tool caches. These names can also hold source, so git's ignore rules decide whether they are
 * ignored.
 */
const USUALLY_GENERATED = `
  venv vendor .tox .nox .mypy_cache .ruff_cache .hypothesis .eggs htmlcov
  target build _build dist out obj coverage .nyc_output .cache .gradle .dart_tool .terraform Pods
  .next .nuxt .svelte-kit .turbo .parcel-cache .angular .yarn .pnpm-store`
  .trim()
  .split(/\s+/);

const IN_ALWAYS_IGNORED: RegExp = matchBelow(ALWAYS_IGNORED);
const IN_GENERATED: RegExp = matchBelow([...ALWAYS_IGNORED, ...USUALLY_GENERATED]);
const IN_PACKAGES: RegExp = matchBelow(["node_modules", ".venv", "venv", "vendor"]);

/** Returns the outermost directory of installed packages that contains the path, with a trailing slash. */
export function packagesDirectoryOf(path: string): string | undefined {
  return IN_PACKAGES.exec(path)?.[0];
}

/** Returns the outermost dependency directory that contains the path, with a trailing slash. */
export function dependencyDirectoryOf(path: string): string | undefined {
  return IN_ALWAYS_IGNORED.exec(path)?.[0];
}

/** Works like `dependencyDirectoryOf`, for build output too. */
export function generatedDirectoryOf(path: string): string | undefined {
  return IN_GENERATED.exec(path)?.[0];
}

/** True if the path is in a dependency or build-output directory. To test a directory itself, add a trailing slash. */
export function isGenerated(path: string): boolean {
  return IN_GENERATED.test(path);
}

function matchBelow(names: readonly string[]): RegExp {
  return new RegExp(`^(?:[^/]*/)*?(?:${names.join("|").replaceAll(".", "\\.")})/`);
}
