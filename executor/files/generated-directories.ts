// Tells by their names the directories that hold what a tool can make again. Changes there are recorded like any
// other. The names only decide what is worth a person's attention, and what is worth merging.

/** These count as ignored even where no .gitignore says so. */
const DEPENDENCIES = ["node_modules", ".venv", "__pycache__", ".pytest_cache"];
const OUTPUT = `
  venv vendor .tox .nox .mypy_cache .ruff_cache .hypothesis .eggs htmlcov
  target build _build dist out obj coverage .nyc_output .cache .gradle .dart_tool .terraform Pods
  .next .nuxt .svelte-kit .turbo .parcel-cache .angular .yarn .pnpm-store`
  .trim()
  .split(/\s+/);

const IN_DEPENDENCIES: RegExp = matchBelow(DEPENDENCIES);
const IN_GENERATED: RegExp = matchBelow([...DEPENDENCIES, ...OUTPUT]);

/** Returns the outermost directory of dependencies that the path lies in, with a slash at its end. */
export function dependencyDirectoryOf(path: string): string | undefined {
  return IN_DEPENDENCIES.exec(path)?.[0];
}

/** Whether the path lies in a directory of dependencies or build output. A directory's own path needs a slash. */
export function isGenerated(path: string): boolean {
  return IN_GENERATED.test(path);
}

function matchBelow(names: readonly string[]): RegExp {
  return new RegExp(`^(?:[^/]*/)*?(?:${names.join("|").replaceAll(".", "\\.")})/`);
}
