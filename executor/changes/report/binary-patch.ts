// Writes a binary file's change in the form that `git diff --binary` has, with each version whole.
import { deflateSync } from "node:zlib";
import { blobIdOf } from "../../files/git/blob-id.ts";

const BASE85_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/** A line's first character says how many bytes it has, from 1 to 52. */
const LINE_LENGTHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/** A version is undefined where there is no file. `sampleId` is any id of the repository. */
export function writeBinaryPatch({ old, fresh }: { old?: Buffer; fresh?: Buffer }, sampleId: string): string {
  const idOf = (content: Buffer | undefined): string =>
    content ? blobIdOf(content, sampleId) : blobIdOf(Buffer.of(), sampleId).replace(/./g, "0");
  // The old version comes second, for `git apply --reverse`.
  return `index ${idOf(old)}..${idOf(fresh)}\nGIT binary patch\n${writeLiteral(fresh)}${writeLiteral(old)}`;
}

function writeLiteral(content: Buffer = Buffer.of()): string {
  const deflated = deflateSync(content);
  const lines = [`literal ${content.length}`];
  for (let start = 0; start < deflated.length; start += LINE_LENGTHS.length) {
    const bytes = deflated.subarray(start, start + LINE_LENGTHS.length);
    lines.push(LINE_LENGTHS.charAt(bytes.length - 1) + toBase85(bytes));
  }
  return `${lines.join("\n")}\n\n`;
}

/** Every four bytes become five digits. */
function toBase85(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  let text = "";
  for (let start = 0; start < padded.length; start += 4) {
    const value = padded.readUInt32BE(start);
    for (let power = 4; power >= 0; power -= 1) text += BASE85_DIGITS.charAt(Math.floor(value / 85 ** power) % 85);
  }
  return text;
}
