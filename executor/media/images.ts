// Prepares images for a model: applies the EXIF rotation, and scales them to the size limit, keeping transparency.

import { Image } from "../../proto/gen/qi/v1/types.ts";
import { isProgrammingError, messageOf } from "../../proto/sys/errors.ts";
import { ARTIFACT_SCHEME, type Artifacts } from "../base/artifacts.ts";
import { IMAGE_BYTES, IMAGE_EDGE_PX, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";

export interface Region {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** The number of leading bytes that `isImage` needs. */
const SIGNATURE_BYTES = 12;
/** The magic numbers of PNG, JPEG, GIF and WebP, in hex. */
const SIGNATURE = /^(89504e470d0a1a0a|ffd8ff|474946383[79]61|52494646.{8}57454250)/;
const QUALITY = 85;
const SHRINK_FACTOR = 0.75;

type Sharp = typeof import("sharp").default;
type OutputFormat = "png" | "jpeg" | "webp";

interface Crop {
  left: number;
  top: number;
  width: number;
  height: number;
}

interface Encoded {
  data: Buffer;
  format: OutputFormat;
  width: number;
  height: number;
}

/** Whether the bytes are PNG, JPEG, GIF or WebP, whatever the file's name. No other format ever reaches a decoder. */
export function isImage(bytes: Buffer): boolean {
  return SIGNATURE.test(bytes.toString("hex", 0, SIGNATURE_BYTES));
}

export function checkImageSize(bytes: number): void {
  if (bytes > MAX_IMAGE_BYTES) {
    throw new ToolFailure("FILE_TOO_LARGE", `An image may have at most ${MAX_IMAGE_BYTES} bytes.`);
  }
}

/** Stores the original and the prepared image as artifacts, and returns the image with a caption for the model. */
export async function prepareImage(
  bytes: Buffer,
  artifacts: Artifacts,
  wanted?: Region,
): Promise<{ image: Image; text: string }> {
  checkImageSize(bytes.length);
  const { default: sharp } = await import("sharp");
  sharp.cache(false);
  try {
    const metadata = await sharp(bytes, { limitInputPixels: false }).metadata();
    const uprightSize = metadata.autoOrient;
    const size = `${uprightSize.width}×${uprightSize.height}`;
    if (uprightSize.width * uprightSize.height > MAX_IMAGE_PIXELS) {
      throw new ToolFailure("FILE_TOO_LARGE", `The image is ${size}, and may have at most ${MAX_IMAGE_PIXELS} pixels.`);
    }
    const crop = clipToImage(wanted, uprightSize);
    if (crop.width < 1 || crop.height < 1) {
      throw new ToolFailure("INVALID_ARGUMENTS", `The region is outside the image, which is ${size}.`);
    }
    const encoded = await encodeToFit(sharp, bytes, metadata, wanted && crop);
    const original = artifacts.putDurably(bytes);
    const prepared = artifacts.putDurably(encoded.data);
    const zoom = wanted ? `, region ${crop.width}×${crop.height} at ${crop.left},${crop.top}` : "";
    const shown = encoded.width === crop.width ? "" : `, shown at ${encoded.width}×${encoded.height}`;
    const text = `[image, ${size}${zoom}${shown}; the original is ${ARTIFACT_SCHEME}${original}]`;
    return { image: Image.create({ original, prepared, mediaType: `image/${encoded.format}` }), text };
  } catch (error) {
    if (error instanceof ToolFailure || isProgrammingError(error)) throw error;
    throw new ToolFailure("BAD_IMAGE", `The image cannot be decoded: ${messageOf(error)}`);
  }
}

function clipToImage(region: Region | undefined, image: { width: number; height: number }): Crop {
  const { x, y, width, height } = region ?? { x: 0, y: 0, ...image };
  return { left: x, top: y, width: Math.min(width, image.width - x), height: Math.min(height, image.height - y) };
}

/**
 * Encodes the image within IMAGE_BYTES. Anything but a JPEG is first tried as PNG, which keeps screenshots sharp. The
 * fallback is JPEG, or WebP if there is transparency, since fewer providers accept WebP. After that the image is scaled
 * down until it fits.
 */
async function encodeToFit(
  sharp: Sharp,
  bytes: Buffer,
  source: { format: string; hasAlpha: boolean },
  crop: Crop | undefined,
): Promise<Encoded> {
  let format: OutputFormat = source.format === "jpeg" ? "jpeg" : "png";
  let edge = IMAGE_EDGE_PX;
  for (;;) {
    const upright = sharp(bytes, { limitInputPixels: MAX_IMAGE_PIXELS, autoOrient: true });
    const cropped = crop ? upright.extract(crop) : upright;
    const fitted = cropped.resize(edge, edge, { fit: "inside", withoutEnlargement: true });
    const options = format === "png" ? {} : { quality: QUALITY };
    const { data, info } = await fitted.toFormat(format, options).toBuffer({ resolveWithObject: true });
    if (data.length <= IMAGE_BYTES) return { data, format, width: info.width, height: info.height };
    if (format === "png") format = source.hasAlpha ? "webp" : "jpeg";
    else edge = Math.floor(edge * SHRINK_FACTOR);
  }
}
