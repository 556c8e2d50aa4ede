// A task's sandbox keeps the layout that it started with, while the files under it change for hours.
import type { SandboxKind } from "../../proto/gen/qi/v1/types.ts";
import { look, moved } from "../files/places.ts";
import { type Layout, type LayoutBuilder, treeOf } from "./layout.ts";
import { linkTarget } from "./view/links.ts";

export class MountMonitor {
  readonly #layout: Layout;
  readonly #surveyor: LayoutBuilder;
  readonly #kind: SandboxKind;
  /** By source. A mount comes off when its file is replaced. */
  readonly #mounted: Map<string, string>;

  /** Made before the sandbox starts, so that a file replaced meanwhile is not missed. */
  constructor(layout: Layout, surveyor: LayoutBuilder, kind: SandboxKind) {
    this.#layout = layout;
    this.#surveyor = surveyor;
    this.#kind = kind;
    const sources = [...layout.frozen.map(({ source }) => source), ...secretsOf(layout)];
    this.#mounted = new Map(sources.map((source) => [source, identityOf(source)]));
  }

  /** A protected path that was replaced or made. Cheap enough to ask often. */
  breach(): string | undefined {
    const replaced = [...this.#mounted].find(([source, identity]) => look(source) && identityOf(source) !== identity);
    const made = this.#layout.watched.find(({ source, link }) => (link ? linkTarget(source) !== link : look(source)));
    return replaced?.[0] ?? made?.source;
  }

  /** That, or a sensitive file that has appeared. `latest` knows which of those the Session has made itself. */
  async exposure(latest: LayoutBuilder): Promise<string | undefined> {
    if (this.#kind === "host") return undefined;
    const own = this.#surveyor;
    const terms = { writable: false, local: this.#kind === "local" };
    const found = secretsOf(await own.layout(terms)).filter((source) => !this.#mounted.has(source));
    if (found.length > 0 && latest !== own) await latest.layout(terms);
    const foreign = found.find((source) => !latest.covers.leavesOpen(source));
    if (!foreign) for (const source of found) own.covers.adopt(source);
    return foreign ?? this.breach();
  }
}

/** The sources of what is covered, but for the host's sockets, which come and go all the time. */
function secretsOf({ covers, trees }: Layout): string[] {
  return covers
    .filter(({ flag, locked }) => flag || locked)
    .map(({ target }) => {
      const tree = treeOf(trees, target);
      return tree ? moved(target, tree.target, tree.source) : target;
    })
    .filter((source) => look(source)?.isSocket() === false);
}

function identityOf(path: string): string {
  const stats = look(path);
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}
