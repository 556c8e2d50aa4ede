// The command that prints a whole Session, in one of several formats.

import { Option } from "commander";
import type { Connection } from "../../client/client.ts";
import { findSession, ignoreAbsent, readStoredEvents } from "../../client/sessions.ts";
import type { Trajectory } from "../../view/atif/format.ts";
import { TrajectoryBuilder } from "../../view/atif/trajectory.ts";
import { formatEventLines } from "../../view/json.ts";
import { eventMarkdown } from "../../view/markdown.ts";
import { json } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, withConnection } from "./invocation.ts";

/** ATIF is the Agent Trajectory Interchange Format of Harbor, which runs agents on benchmarks. */
const FORMATS = ["markdown", "jsonl", "atif"] as const;

interface ExportFlags {
  format?: (typeof FORMATS)[number];
}

export function declareExportCommand(sessions: CommandGroup): void {
  sessions
    .add("export <session>", "print a whole Session", exportCommand)
    .addOption(
      new Option("--format <format>", "the format, where atif is Harbor's trajectory (default: markdown)").choices(
        FORMATS,
      ),
    );
}

function exportCommand(invocation: Invocation<ExportFlags>, idOrPrefix: string): Promise<undefined> {
  const { format } = invocation.flags;
  const asJsonLines = invocation.flags.json || format === "jsonl";
  return withConnection(invocation, async (qi): Promise<undefined> => {
    const { id } = await findSession(qi, idOrPrefix);
    if (format === "atif") return print(json(await readTrajectory(qi, id)));
    for await (const { events } of readStoredEvents(qi, id)) {
      process.stdout.write(
        asJsonLines ? formatEventLines(id, events) : events.map((event) => eventMarkdown(id, event)).join(""),
      );
    }
  });
}

async function readTrajectory(qi: Connection, session: string): Promise<Trajectory> {
  const builder = new TrajectoryBuilder(session);
  for await (const { events } of readStoredEvents(qi, session)) {
    for (const event of events) builder.add(event);
  }
  const children: Trajectory[] = [];
  for (const id of builder.childSessions) {
    // A fork names the children of the Session that it was copied from, which may have been deleted with that one.
    const child = await readTrajectory(qi, id).catch(ignoreAbsent);
    if (child) children.push(child);
  }
  return builder.finish(children);
}
