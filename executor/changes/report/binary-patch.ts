// Writes a binary file's change in the form that `git diff --binary` has, with each version whole.
import { constants, deflateSync } from "node:zlib";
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
  const deflated = deflateSync(content, { level: constants.Z_BEST_SPEED });
  const digits = toBase85(deflated);
  const lines = [`literal ${content.length}`];
  for (let start = 0; start < deflated.length; start += LINE_LENGTHS.length) {
    const length = Math.min(LINE_LENGTHS.length, deflated.length - start);
    lines.push(LINE_LENGTHS.charAt(length - 1) + digits.slice((start / 4) * 5, Math.ceil((start + length) / 4) * 5));
  }
  return `${lines.join("\n")}\n\n`;
}

/** Every four bytes become five digits. */
function toBase85(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  const digits = Buffer.allocUnsafe((padded.length / 4) * 5);
  for (let group = 0; group < padded.length / 4; group += 1) {
    let value = padded.readUInt32BE(group * 4);
    for (let place = 4; place >= 0; place -= 1) {
      digits[group * 5 + place] = BASE85_DIGITS.charCodeAt(value % 85);
      value = Math.floor(value / 85);
    }
  }
  return digits.toString("latin1");
}
