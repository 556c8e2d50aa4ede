// Finds the earlier versions of a file that Runs have changed: the one whose product code is the user's, and the one
// whose tests and settings are.
import { isUtf8 } from "node:buffer";
import { MAX_MIXED_FILE_BYTES } from "../../base/limits.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { haveSameContent, readAll, readContent } from "../store/contents.ts";
import { readCurrentEntry } from "../undo/merge.ts";
import type { Workspace } from "../workspace.ts";
import { hasSameOwnParts, mayBeMixed } from "./mixed-files.ts";
import type { UnacceptedSpan } from "./unaccepted.ts";

export class FileVersions {
  /** The encoded path, and the same as ordinary text. */
  readonly path: string;
  readonly name: string;
  /**
   * Three versions of the file: as it is, with the user's product code, and with the user's tests and settings. Each is
   * undefined where there is no file. One that has not changed is `current` itself.
   */
  readonly current: Entry | undefined;
  readonly usersProduct: Entry | undefined;
  readonly usersCheck: Entry | undefined;
  /** git ignores the file. */
  readonly isIgnored: boolean;
  readonly isByHand: boolean;
  /** The Run under way, or one that has not completed, changed it. */
  readonly isRecent: boolean;
  readonly #workspace: Workspace;
  readonly #spans: readonly UnacceptedSpan[];

  constructor(workspace: Workspace, path: string, spans: readonly UnacceptedSpan[]) {
    this.#workspace = workspace;
    this.#spans = spans;
    this.path = path;
    this.name = decodePath(path);
    this.current = asFile(readCurrentEntry(workspace, path, spans));
    this.isIgnored = Boolean(spans.at(-1)?.isIgnored);
    this.isByHand = Boolean(spans.at(-1)?.byHand);
    const open = spans.filter(({ standing }) => standing === "open");
    this.isRecent = open.length > 0;
    this.usersProduct = this.#goBack(open);
    // A file that a verified Run added counts as the user's.
    this.usersCheck = this.#goBack(spans) ?? this.#goBack(withoutVerified(spans));
  }

  /**
   * Returns the version whose inline tests and settings are the user's. The user's edit elsewhere in the file does not
   * accept a change to those.
   */
  findUsersOwnParts(): Entry | undefined {
    const isAlike = (after: Entry | undefined, later: Entry | undefined): boolean => {
      const afterText = after && this.textOf(after);
      const laterText = later && this.textOf(later);
      return afterText !== undefined && laterText !== undefined && hasSameOwnParts(this.name, afterText, laterText);
    };
    const goBack = (some: readonly UnacceptedSpan[]): Entry | undefined => this.#goBack(some, isAlike);
    return goBack(this.#spans) ?? goBack(withoutVerified(this.#spans));
  }

  get mayBeMixed(): boolean {
    return mayBeMixed(this.name) && this.current !== undefined && this.textOf(this.current) !== undefined;
  }

  /** Returns an empty text for no file, and undefined for content that is too large, is not kept, or is not UTF-8. */
  textOf(entry: Entry | undefined): string | undefined {
    if (!entry) return "";
    if (kindOf(entry) !== "file" || entry.size > MAX_MIXED_FILE_BYTES) return undefined;
    const { store, tree } = this.#workspace;
    const bytes = this.hasCurrentContent(entry) ? readAll(tree.open(this.path)) : readContent(store, entry);
    return bytes && isUtf8(bytes) ? bytes.toString() : undefined;
  }

  hasCurrentContent(entry: Entry | undefined): boolean {
    return haveSameContent(this.#workspace.store, entry, this.current);
  }

  /**
   * Undoes spans, from the current file backwards, for as long as one of them led to the version reached. Where none did,
   * the user has edited the file, and it is theirs from there.
   */
  #goBack(spans: readonly UnacceptedSpan[], isAlike?: (a?: Entry, b?: Entry) => boolean): Entry | undefined {
    const { store } = this.#workspace;
    const left = [...spans];
    let version = this.current;
    for (;;) {
      const reached = version;
      let index = left.findLastIndex(({ after }) => haveSameContent(store, asFile(after), reached));
      if (index < 0 && isAlike) index = left.findLastIndex(({ after }) => isAlike(after, reached));
      const [span] = index < 0 ? [] : left.splice(index, 1);
      if (!span) break;
      version = span.metadata && reached && span.before ? { ...reached, mode: span.before.mode } : asFile(span.before);
    }
    return this.hasCurrentContent(version) && version?.mode === this.current?.mode ? this.current : version;
  }
}

function withoutVerified(spans: readonly UnacceptedSpan[]): UnacceptedSpan[] {
  return spans.filter(({ standing }) => standing !== "verified");
}

function asFile(entry: Entry | undefined): Entry | undefined {
  return kindOf(entry) === "directory" ? undefined : entry;
}
