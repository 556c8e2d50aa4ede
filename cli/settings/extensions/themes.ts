import * as z from "zod";
import { parseAs, readText } from "../file.ts";
import { Version } from "../schema.ts";
import { choice } from "../value-schemas.ts";
import type { Resource } from "./places.ts";

const BASIC = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"] as const;

type Basic = (typeof BASIC)[number];
/** A theme names the terminal's own colours, so it cannot hold an escape sequence. */
export type Theme = Partial<Record<"good" | "bad" | "caution" | "accent", Basic | `${Basic}Bright`>>;

const Colour = choice([...BASIC, ...BASIC.map((name) => `bright ${name}`)]).transform(
  (name) => name.replace(/^bright (.*)/, "$1Bright") as Theme["good"],
);
const ThemeFile = z
  .strictObject({ version: Version, good: Colour, bad: Colour, caution: Colour, accent: Colour })
  .partial();

export function readTheme({ path }: Resource): Theme {
  const { version: _, ...colours } = parseAs(ThemeFile, readText(path), path);
  return colours;
}
