import * as z from "zod";
import { readText } from "../../../proto/sys/settings-file.ts";
import { parseAs } from "../file.ts";
import { Version } from "../schema.ts";
import { choice } from "../value-schemas.ts";
import type { Resource } from "./places.ts";

const BASIC_COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"] as const;

type BasicColour = (typeof BASIC_COLOURS)[number];
/** A theme can only name the 16 ANSI colours, so it cannot inject an escape sequence. */
export type Theme = Partial<Record<"good" | "bad" | "caution" | "accent", BasicColour | `${BasicColour}Bright`>>;

const Colour = choice([...BASIC_COLOURS, ...BASIC_COLOURS.map((name) => `bright ${name}`)]).transform(
  (name) => name.replace(/^bright (.*)/, "$1Bright") as Theme["good"],
);
const ThemeFile = z
  .strictObject({ version: Version, good: Colour, bad: Colour, caution: Colour, accent: Colour })
  .partial();

export function readTheme({ path }: Resource): Theme {
  const { version: _, ...colours } = parseAs(ThemeFile, readText(path), path);
  return colours;
}
