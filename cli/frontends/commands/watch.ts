// Watchers, and the inbox of what they did.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { checkApart } from "../../../proto/sys/paths.ts";
import { Mcp } from "../../client/mcp.ts";
import { addWatcher, fireWatchers } from "../../client/watchers.ts";
import { expandPrompt } from "../../settings/extensions/templates.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { occurrenceJson, watcherJson } from "../../view/json.ts";
import { clock, json, money, oneLine, statusOf, table } from "../../view/text.ts";
import { triggersOf } from "../../view/watchers.ts";
import { surroundings } from "./extensions.ts";
import { cancellable, EXIT, type Invocation, print, warn, withQi } from "./invocation.ts";
import { probeStdin } from "./piped-input.ts";
import { readPrompt } from "./run.ts";

export async function addWatcherCommand(invocation: Invocation, text: string): Promise<number> {
  const { flags, environment, home } = invocation;
  const [typed, workspace] = [await readPrompt(invocation, text), workspaceOf(invocation)];
  checkApart(home, workspace);
  if ((await probeStdin(invocation)) === "input") {
    warn(
      "A watcher takes no attachments, so stdin is left out. Put the material in a file, and name that in the prompt.",
    );
    process.stdin.destroy();
  }
  const { settings, found } = await surroundings(invocation);
  return withQi(invocation, (qi) =>
    cancellable(async (cancel) => {
      const prompt = (await expandPrompt(found, typed, new Mcp(qi, workspace, settings, environment))) ?? typed;
      const watcher = await addWatcher(qi, { workspace, prompt, watch: flags, settings, environment }, cancel);
      for (const path of watcher.paths.filter((each) => !/[*?[{]/.test(each) && !existsSync(resolve(workspace, each))))
        warn(`There is no ${path} yet. The watcher wakes when there is.`);
      const grants = (!settings.safe && settings.allow.join(", ")) || "read only";
      const facts = `${triggersOf(watcher)} · grants: ${grants} · until ${clock(watcher.expiresAtMs)}`;
      process.stderr.write(`Watching: ${oneLine(facts, 600)}\nTo stop it: qi watch stop ${watcher.id}\n`);
      print(flags.json ? json(watcherJson(watcher)) : watcher.id);
      return EXIT.completed;
    }),
  );
}

export function listWatchersCommand(invocation: Invocation): Promise<undefined> {
  const { all, json: asJson } = invocation.flags;
  return withQi(invocation, async (qi) => {
    const { watchers } = await qi.retrying(() => qi.kernel.listWatchers({}));
    const shown = watchers.filter(({ status }) => all || status === "active");
    if (asJson) return print(json(shown.map(watcherJson)));
    if (shown.length === 0)
      return print(all ? "No watchers." : "No live watchers. For those that ended: qi watch list --all");
    const rows = shown.map((each) => {
      const { current, blockedBy, runs = 0, costUsd } = each.progress ?? {};
      const status = current ? "running" : blockedBy && each.status === "active" ? "blocked" : each.status;
      return [
        each.id,
        status,
        triggersOf(each),
        `${runs}`,
        money(costUsd),
        clock(each.expiresAtMs),
        each.workspace,
        oneLine(each.prompt, 60),
      ];
    });
    print(table([["ID", "STATUS", "WAKES", "RUNS", "COST", "UNTIL", "WORKSPACE", "PROMPT"], ...rows]));
    for (const { id, progress } of shown.filter(({ status }) => status === "active")) {
      if (progress?.blockedBy)
        print(`${id} waits on an effect whose outcome is unknown: qi reconcile ${progress.blockedBy}`);
      else if (progress?.problem) print(`${id}: ${oneLine(progress.problem, 400)}`);
    }
  });
}

export function stopWatcherCommand(invocation: Invocation, id: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    const watcher = await qi.retrying(() => qi.kernel.stopWatcher({ watcher: id }));
    return print(invocation.flags.json ? json(watcherJson(watcher)) : `Watcher ${watcher.id} is ${watcher.status}.`);
  });
}

export function fireCommand(invocation: Invocation, name: string, note?: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    const woken = await fireWatchers(qi, name, note);
    const ids = woken.map(({ id }) => id).join(", ");
    return print(invocation.flags.json ? json(woken.map(watcherJson)) : `Woke ${ids}. For the result: qi watch inbox`);
  });
}

export function inboxCommand(invocation: Invocation): Promise<undefined> {
  const { all, json: asJson } = invocation.flags;
  return withQi(invocation, async (qi): Promise<undefined> => {
    const { occurrences } = await qi.retrying(() => qi.kernel.readInbox({ all }));
    if (asJson) return print(json(occurrences.map(occurrenceJson)));
    if (occurrences.length === 0)
      return print(all ? "The inbox is empty." : "Nothing new. For all: qi watch inbox --all");
    for (const each of occurrences) {
      const facts = [
        clock(each.timeMs),
        statusOf(each),
        each.verified && "verified",
        each.changed && `${each.changed} changed`,
        money(each.costUsd),
      ];
      print(`${facts.filter(Boolean).join(" · ")} · ${oneLine(each.title)}`);
      if (each.text) print(`  ${oneLine(each.text, 600)}`);
      if (each.session)
        print(`  ${each.waits ? "It waits for you: qi --session" : "qi sessions show"} ${each.session}`);
    }
  });
}
