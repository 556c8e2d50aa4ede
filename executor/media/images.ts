// Images as a model can take them: upright, small enough, and with their transparency.
import { Image } from "../../proto/gen/qi/v1/types.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { ARTIFACT_SCHEME, type Artifacts } from "../base/artifacts.ts";
import { IMAGE_BYTES, IMAGE_EDGE_PX, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";

export interface Region {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Enough of a file's start to tell an image. */
const SIGNATURE_BYTES = 12;
const SIGNATURE = /^(89504e470d0a1a0a|ffd8ff|474946383[79]61|52494646.{8}57454250)/;
const QUALITY = 85;

/** PNG, JPEG, GIF or WebP, whatever its name. No other format ever reaches a decoder. */
export function isImage(bytes: Buffer): boolean {
  return SIGNATURE.test(bytes.toString("hex", 0, SIGNATURE_BYTES));
}

export function checkImageSize(bytes: number): void {
  if (bytes > MAX_IMAGE_BYTES)
    throw new ToolFailure("FILE_TOO_LARGE", `An image may have at most ${MAX_IMAGE_BYTES} bytes.`);
}

/** Stores the original and the prepared image, and says what the model is about to see. */
export async function prepareImage(
  bytes: Buffer,
  artifacts: Artifacts,
  wanted?: Region,
): Promise<{ image: Image; text: string }> {
  checkImageSize(bytes.length);
  const { default: sharp } = await import("sharp");
  sharp.cache(false);
  try {
    const { format, hasAlpha, autoOrient: whole } = await sharp(bytes, { limitInputPixels: false }).metadata();
    const size = `${whole.width}×${whole.height}`;
    if (whole.width * whole.height > MAX_IMAGE_PIXELS)
      throw new ToolFailure("FILE_TOO_LARGE", `The image is ${size}, and may have at most ${MAX_IMAGE_PIXELS} pixels.`);
    const part = { left: wanted?.x ?? 0, top: wanted?.y ?? 0, width: 0, height: 0 };
    part.width = Math.min(wanted?.width ?? whole.width, whole.width - part.left);
    part.height = Math.min(wanted?.height ?? whole.height, whole.height - part.top);
    if (part.width < 1 || part.height < 1)
      throw new ToolFailure("INVALID_ARGUMENTS", `The region is outside the image, which is ${size}.`);
    // Screenshots stay sharp as PNG if that fits. Fewer servers take WebP, so it is only for transparency.
    let kind: "png" | "jpeg" | "webp" = format === "jpeg" ? "jpeg" : "png";
    for (let edge = IMAGE_EDGE_PX; ; ) {
      const upright = sharp(bytes, { limitInputPixels: MAX_IMAGE_PIXELS, autoOrient: true });
      const fitted = (wanted ? upright.extract(part) : upright).resize(edge, edge, {
        fit: "inside",
        withoutEnlargement: true,
      });
      const { data, info } = await fitted
        .toFormat(kind, kind === "png" ? {} : { quality: QUALITY })
        .toBuffer({ resolveWithObject: true });
      if (data.length <= IMAGE_BYTES) {
        const [original, prepared] = [artifacts.putDurably(bytes), artifacts.putDurably(data)];
        const zoom = wanted ? `, region ${part.width}×${part.height} at ${part.left},${part.top}` : "";
        const shown = info.width === part.width ? "" : `, shown at ${info.width}×${info.height}`;
        const text = `[image, ${size}${zoom}${shown}; the original is ${ARTIFACT_SCHEME}${original}]`;
        return { image: Image.create({ original, prepared, mediaType: `image/${kind}` }), text };
      }
      if (kind === "png") kind = hasAlpha ? "webp" : "jpeg";
      else edge = Math.floor(edge * 0.75);
    }
  } catch (error) {
    throw error instanceof ToolFailure
      ? error
      : new ToolFailure("BAD_IMAGE", `The image cannot be decoded: ${messageOf(error)}`);
  }
}
