// Notices when a task's sandbox no longer protects what it should. That sandbox keeps the layout that it started with,
// while the files under it change for hours.

import type { SandboxKind } from "../../proto/gen/qi/v1/types.ts";
import { rebasePath, tryLstat } from "../files/path-info.ts";
import { type Layout, treeOf } from "./layout.ts";
import type { LayoutBuilder } from "./layout-builder.ts";
import { tryReadlink } from "./view/links.ts";

export class MountMonitor {
  readonly #layout: Layout;
  readonly #layoutBuilder: LayoutBuilder;
  readonly #kind: SandboxKind;
  /** The identity of each mounted file, by source. A mount comes off when its file is replaced. */
  readonly #mounted: Map<string, string>;

  /** Construct it before the sandbox starts, so that a file that is replaced meanwhile is not missed. */
  constructor(layout: Layout, layoutBuilder: LayoutBuilder, kind: SandboxKind) {
    this.#layout = layout;
    this.#layoutBuilder = layoutBuilder;
    this.#kind = kind;
    const sources = [...layout.readOnly.map(({ source }) => source), ...listMaskedSources(layout)];
    this.#mounted = new Map(sources.map((source) => [source, identityOf(source)]));
  }

  /** Returns a protected path that has been replaced or made. This is cheap enough to call often. */
  findBrokenMount(): string | undefined {
    const replaced = [...this.#mounted].find(
      ([source, identity]) => tryLstat(source) && identityOf(source) !== identity,
    );
    const made = this.#layout.unmountable.find(({ source, link }) =>
      link ? tryReadlink(source) !== link : tryLstat(source),
    );
    return replaced?.[0] ?? made?.source;
  }

  /**
   * Returns a broken mount, or a sensitive file that has appeared. `latest` knows which of those the Session has made
   * itself.
   */
  async findExposedPath(latest: LayoutBuilder): Promise<string | undefined> {
    if (this.#kind === "host") return undefined;
    const options = { writable: false, local: this.#kind === "local" };
    const layout = await this.#layoutBuilder.build(options);
    const appeared = listMaskedSources(layout).filter((source) => !this.#mounted.has(source));
    if (appeared.length > 0 && latest !== this.#layoutBuilder) await latest.build(options);
    const madeByOthers = appeared.find((source) => !latest.masks.isLeftUnmasked(source));
    if (madeByOthers) return madeByOthers;
    for (const source of appeared) this.#layoutBuilder.masks.leaveUnmasked(source);
    return this.findBrokenMount();
  }
}

/** Leaves out the host's sockets, which come and go all the time. */
function listMaskedSources({ masks, trees }: Layout): string[] {
  return masks
    .filter(({ flag, locked }) => flag || locked)
    .map(({ target }) => {
      const tree = treeOf(trees, target);
      return tree ? rebasePath(target, tree.target, tree.source) : target;
    })
    .filter((source) => tryLstat(source)?.isSocket() === false);
}

function identityOf(path: string): string {
  const stats = tryLstat(path);
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}
