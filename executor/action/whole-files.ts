// Stores the old and new text of the files that a call changes, for a front end that draws its own diffs. The texts
// hold more than the call's diff does, so their secrets are masked separately.

import type { FileIntent } from "../../proto/gen/qi/v1/journal.ts";
import type { WholeFile } from "../../proto/gen/qi/v1/types.ts";
import { MAX_DIFF_FILE_BYTES } from "../base/limits.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { isValidText, toUtf8 } from "../files/utf16.ts";
import type { ToolContext } from "../tools/tool.ts";

/** Returns an empty list unless every file can be shown, because a user must not approve a change by a part of it. */
export async function storeWholeFiles(files: readonly FileIntent[], context: ToolContext): Promise<WholeFile[]> {
  const { withheld, unreadable } = pathRulesOf(context.scope);
  const stored: WholeFile[] = [];
  for (const file of files) {
    const { path } = file;
    // `before` and `after` are hashes of content. Both are empty for a move, and for some removals.
    const hasContent = file.before !== "" || file.after !== "";
    if (!hasContent || withheld(path) || unreadable(path)) return [];
    const before = await storeMaskedVersion(file.before, context);
    const after = await storeMaskedVersion(file.after, context);
    if (before === undefined || after === undefined) return [];
    stored.push({ path, before, after });
  }
  return stored;
}

/** Returns the artifact's hash, or undefined if the version is too large or is not text. An empty hash stays empty. */
async function storeMaskedVersion(hash: string, context: ToolContext): Promise<string | undefined> {
  if (!hash) return "";
  const bytes = context.versions.get(hash);
  if (!bytes || bytes.length > MAX_DIFF_FILE_BYTES || !isValidText(bytes)) return undefined;
  const text = toUtf8(bytes).toString();
  if (text.includes("\0")) return undefined;
  const masked = await context.secrets.mask(text);
  return context.artifacts.putMasked(Buffer.from(masked.text));
}
