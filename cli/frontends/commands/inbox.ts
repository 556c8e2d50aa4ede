// `qi inbox`: what needs the user in any project, and then what has ended since they last looked.
import type { InboxEntry } from "../../../proto/gen/qi/v1/kernel.ts";
import { readInbox } from "../../client/sessions.ts";
import { inboxEntryJson, toInboxRow } from "../../view/inbox.ts";
import { rejectCommand } from "../../view/next-command.ts";
import { formatTime, json, type Line, oneLine } from "../../view/text.ts";
import { sayInEnglish } from "../../view/words/index.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warn, withConnection } from "./invocation.ts";
import { LinePrinter } from "./line-printer.ts";

const MAX_TEXT_CHARS = 400;

export function declareInboxCommand(qi: CommandGroup): void {
  qi.add("inbox", "show what needs you in any project, and what has ended since you looked", inboxCommand).option(
    "--all",
    "include what you have already seen",
  );
}

function inboxCommand(invocation: Invocation<{ all?: boolean }>): Promise<undefined> {
  const { flags, environment } = invocation;
  return withConnection(invocation, async (qi): Promise<undefined> => {
    const { entries, noticeProblem } = await readInbox(qi, { all: flags.all });
    if (noticeProblem) warn(`${noticeProblem} See [notify] in config.toml.`);
    if (flags.json) return print(json(entries.map(inboxEntryJson)));
    if (entries.length === 0)
      return print(
        flags.all ? "The inbox is empty." : "Nothing needs you, and nothing is new. For all: qi inbox --all",
      );
    const needy = drawSection(
      "Needs you",
      entries.filter(({ needsYou }) => needsYou),
    );
    const ended = drawSection(
      flags.all ? "Ended" : "Ended since you looked",
      entries.filter(({ needsYou }) => !needsYou),
    );
    new LinePrinter(process.stdout, environment).print([...needy, ...ended].slice(1));
  });
}

/** A section starts with an empty line. */
function drawSection(heading: string, entries: readonly InboxEntry[]): Line[] {
  if (entries.length === 0) return [];
  return [
    { tone: "normal", text: "" },
    { tone: "strong", text: `${heading} (${entries.length})` },
    ...entries.flatMap(drawEntry),
  ];
}

function drawEntry(entry: InboxEntry): Line[] {
  const { session, title, workspace, timeMs, text, pullRequest, next, tone, phrases } = toInboxRow(entry);
  const statusTexts = phrases.map((phrase) => sayInEnglish(...phrase));
  const lines: Line[] = [
    { tone: "normal", text: "" },
    { tone, text: `  ${oneLine([title || "(no title)", ...statusTexts].join(" · "), MAX_TEXT_CHARS)}` },
    {
      tone: "quiet",
      text: `  ${oneLine([session, formatTime(timeMs), workspace].filter(Boolean).join(" · "), MAX_TEXT_CHARS)}`,
    },
  ];
  for (const detail of [text, pullRequest].filter(Boolean))
    lines.push({ tone: "normal", text: `  ${oneLine(detail, MAX_TEXT_CHARS)}` });
  if (next) lines.push({ tone: "strong", text: `  $ ${oneLine(next, 2000)}` });
  const reject = entry.session && rejectCommand(entry.session);
  if (reject) lines.push({ tone: "normal", text: `  To reject its changes: ${reject}` });
  return lines;
}
