import { basename } from "node:path";
import { Box, Text } from "ink";
import type { ReactElement } from "react";
import { abbreviateNumber, oneLine } from "../../../view/text.ts";
import type { Phrase } from "../../../view/words/index.ts";
import type { SandboxState } from "../context.ts";
import { formatCost } from "../cost.ts";
import { type Formatter, widthOf } from "./formatter.ts";
import type { PartCache } from "./part-cache.ts";

export interface Status {
  model?: string;
  mode: "ask" | "plan" | "agent";
  /** "local" is bubblewrap, or sandbox-exec on macOS. "host" means no sandbox. */
  sandbox: "local" | "landlock" | "docker" | "host";
  sandboxState: SandboxState["kind"];
  /** Extra indicators, such as safe mode, an open worktree or running tasks. */
  marks: Phrase[];
  directory: string;
  /** It is empty outside a repository. */
  branch: string;
  /** The size of the model's context window in tokens, or 0 if it is not known. */
  window: number;
  /** How many tokens the context holds. */
  used: number;
  costUsd?: number;
}

const SEPARATOR = " · ";
/** The line's indent and the gap between its two sides. */
const MARGIN_CELLS = 4;
const MAX_NAME_CHARS = 24;

/**
 * In a narrow window, the directory is shortened first. Then the usage (context and cost) is left out, and then the
 * place (directory and branch).
 */
export function drawStatusLine(formatter: Formatter, cache: PartCache, status: Status, isQuitting: boolean): string[] {
  return cache.draw(formatter, "status", [status, isQuitting], () => {
    const settings = isQuitting ? formatter.say("quitAgain") : drawSettings(formatter, status);
    const usage = drawUsage(formatter, status);
    const room = formatter.width - MARGIN_CELLS - widthOf(settings) - SEPARATOR.length;
    const places = isQuitting ? [] : listPlaceNames(status);
    const besideUsage = places.find((name) => widthOf(name) <= room - widthOf(usage));
    const place = besideUsage ?? places.find((name) => widthOf(name) <= room);
    const showsUsage = place ? place === besideUsage : formatter.width > 2 * widthOf(usage);
    const left = place ? settings + formatter.paint("quiet", SEPARATOR) + place : settings;
    return cache.drawElement(formatter, <Bar left={left} right={showsUsage ? usage : ""} />);
  });
}

/** Lists the ways to name the directory and its branch, from the longest to the shortest. */
function listPlaceNames({ directory, branch }: Status): string[] {
  const path = oneLine(directory, 4096);
  const name = oneLine(basename(path) || path, MAX_NAME_CHARS);
  const suffix = branch && ` (${oneLine(branch, MAX_NAME_CHARS)})`;
  return [path + suffix, name + suffix];
}

function drawSettings(formatter: Formatter, status: Status): string {
  const { model, mode, marks } = status;
  const parts = [
    formatter.paint(mode === "agent" ? "accent" : "caution", formatter.say(mode)),
    ...marks.map((mark) => formatter.paint("caution", formatter.say(...mark))),
    drawSandbox(formatter, status),
    formatter.paint("quiet", oneLine(model ?? formatter.say("noModel"))),
  ];
  return parts.join(formatter.paint("quiet", SEPARATOR));
}

function drawSandbox(formatter: Formatter, { sandbox, sandboxState }: Status): string {
  if (sandbox === "host") return formatter.paint("bad", formatter.say(sandbox));
  if (sandboxState === "broken") return formatter.paint("bad", formatter.say("noWorkingSandbox"));
  return formatter.paint("quiet", sandboxState === "working" ? formatter.say(sandbox) : "…");
}

function drawUsage(formatter: Formatter, { window, used, costUsd }: Status): string {
  const context = window
    ? formatter.say("contextShare", Math.ceil((100 * used) / window))
    : formatter.say("contextTokens", abbreviateNumber(used));
  return formatter.paint("quiet", `${context} · ${formatCost(formatter.say, costUsd)}`);
}

/** If the two sides do not fit, the left one is cut. */
function Bar({ left, right }: { left: string; right: string }): ReactElement {
  return (
    <Box justifyContent="space-between" paddingLeft={2} columnGap={2}>
      <Text wrap="truncate">{left}</Text>
      <Box flexShrink={0}>
        <Text>{right}</Text>
      </Box>
    </Box>
  );
}
