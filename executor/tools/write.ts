import * as z from "zod";
import { ToolFailure } from "../base/results.ts";
import { readVersion } from "../files/edit/rewrite.ts";
import { describeLookalikes, fileResource, resolveWritable } from "../files/tool-paths.ts";
import { encodeLike, isValidText, toUtf8 } from "../files/utf16.ts";
import { syntaxNote } from "../syntax/index.ts";
import { planRewrite } from "./file-plans.ts";
import { checkUnchangedSinceSeen, checkWasSeen } from "./stale-reads.ts";
import { type DeclaredCall, defineTool, type FilePlan, NulFreeString, type Tool } from "./tool.ts";

export const write: Tool = defineTool({
  name: "write",
  description: "Create a file and its directories, or replace a file that you have read. Not for a small change.",
  capability: "write",
  parameters: z.strictObject({ path: NulFreeString.min(1), content: z.string() }),
  declare({ path, content }, scope): DeclaredCall {
    const target = resolveWritable(scope, path);
    return {
      resources: [fileResource(target)],
      summary: target.shown,
      async plan(context): Promise<FilePlan> {
        const current = await readVersion(target);
        const before = current?.bytes;
        const after = encodeLike(before ?? Buffer.of(), Buffer.from(keepByteOrderMark(before, content)));
        const planned = async (message: string): Promise<FilePlan> =>
          planRewrite(target, { before, after }, message + (await syntaxNote(target.real, before, after)), context);
        if (!current) return planned(`Created ${target.shown}.${describeLookalikes(target)}`);
        checkWasSeen(target, context);
        await checkUnchangedSinceSeen(target, current, context);
        if (content.includes("\ufffd") && !isValidText(current.bytes)) {
          throw new ToolFailure(
            "NOT_UTF8",
            `${target.shown} is not valid UTF-8 or UTF-16, and this would destroy the bytes shown as \ufffd. Use edit.`,
          );
        }
        const losesCrlf = content.includes("\n") && !content.includes("\r\n") && toUtf8(current.bytes).includes("\r\n");
        const note = losesCrlf ? " It had CRLF line endings and now has LF; edit would have kept them." : "";
        return planned(`Replaced ${target.shown}.${note}`);
      },
    };
  },
});

/** `read` does not show a byte order mark, so the model cannot know that the file has one to keep. */
function keepByteOrderMark(before: Buffer | undefined, content: string): string {
  const hadMark = before?.toString("utf8", 0, 3) === "\ufeff";
  return hadMark && !content.startsWith("\ufeff") ? `\ufeff${content}` : content;
}
