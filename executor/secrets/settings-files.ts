// Picks the config files to search for secrets: those of tools such as npm, untracked ones, and those outside the
// project. It caches each subtree, so a later search only visits what has changed.
import { MAX_IGNORED_FILES } from "../base/limits.ts";
import { type DirectoryFindings, type Subtree, settingsIn } from "../files/protected-paths.ts";

/** Matches tools' config files in a project. They are searched for secrets whether or not git tracks them. */
const TOOL_SETTINGS =
  /^(\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pip\.conf|auth\.(json|toml)|token\.json|gradle\.properties|settings\.xml|nuget\.config|\.gitmodules)$/i;

export interface PickedSettings {
  /** Tools' config files, only from the directories that are new or have changed. */
  toolConfigs: string[];
  /** The private files that are closest to the root, up to a limit, whether new or not. */
  nearest: string[];
}

export function isToolSettings(path: string): boolean {
  return TOOL_SETTINGS.test(path.slice(path.lastIndexOf("/") + 1));
}

/** Each segment of a Run has one of these. A file is "private" if it is untracked or outside the project. */
export class SettingsFiles {
  readonly #privateFiles = new WeakMap<DirectoryFindings, string[]>();
  readonly #holdsPrivateFiles = new WeakMap<Subtree, boolean>();

  /** `filterPrivate` is given the paths in the directories that are new or have changed. */
  async pick(
    trees: readonly Subtree[],
    filterPrivate: (paths: string[]) => Promise<string[]>,
  ): Promise<PickedSettings> {
    const unseen = new Set<Subtree>();
    for (const tree of trees) this.#collectUnseen(tree, unseen);
    const changed = [...unseen]
      .filter(({ contents }) => !this.#privateFiles.has(contents))
      .map(({ contents }) => ({ contents, paths: settingsIn(contents) }));
    const paths = changed.flatMap((each) => each.paths);
    const kept = new Set(paths.length > 0 ? await filterPrivate(paths) : []);
    for (const each of changed) {
      const privateFiles = each.paths.filter((path) => kept.has(path));
      this.#privateFiles.set(each.contents, privateFiles);
    }
    for (const subtree of unseen) {
      const holdsOwn = (this.#privateFiles.get(subtree.contents)?.length ?? 0) > 0;
      const holdsInner = subtree.children.some((child) => this.#holdsPrivateFiles.get(child));
      this.#holdsPrivateFiles.set(subtree, holdsOwn || holdsInner);
    }
    return { toolConfigs: paths.filter(isToolSettings), nearest: this.#listNearest(trees) };
  }

  /** Collects the uncached subtrees in post-order, and skips generated directories. */
  #collectUnseen(subtree: Subtree, unseen: Set<Subtree>): void {
    if (subtree.contents.isGenerated || this.#holdsPrivateFiles.has(subtree) || unseen.has(subtree)) return;
    for (const child of subtree.children) this.#collectUnseen(child, unseen);
    unseen.add(subtree);
  }

  #listNearest(trees: readonly Subtree[]): string[] {
    const nearest = new Set<string>();
    for (const tree of trees) {
      const queue = [tree];
      for (const subtree of queue) {
        if (!this.#holdsPrivateFiles.get(subtree)) continue;
        for (const path of this.#privateFiles.get(subtree.contents) ?? []) {
          nearest.add(path);
          if (nearest.size >= MAX_IGNORED_FILES) return [...nearest];
        }
        for (const child of subtree.children) queue.push(child);
      }
    }
    return [...nearest];
  }
}
