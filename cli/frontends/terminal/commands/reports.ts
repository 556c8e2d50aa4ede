// The commands that only show something.

import { ContextUse } from "../../../../proto/gen/qi/v1/kernel.ts";
import { Usage } from "../../../../proto/gen/qi/v1/types.ts";
import { describeKeySource } from "../../../client/provider.ts";
import { findSession } from "../../../client/sessions.ts";
import { notice } from "../../../view/entries.ts";
import { dollars, oneLine } from "../../../view/text.ts";
import { todoLines } from "../../../view/todos.ts";
import type { CommandName } from "../../../view/words/help.ts";
import type { Word } from "../../../view/words/index.ts";
import type { ClientContext } from "../context.ts";
import { readOutline, requireStoredId } from "./stored-session.ts";

const KEYS: [string, Word][] = [
  ["Enter", "keySend"],
  ["Tab", "keyQueue"],
  ["Ctrl+J", "keyNewline"],
  ["Esc", "keyCancel"],
  ["Esc Esc", "/rewind"],
  ["Shift+Tab", "keyMode"],
  ["↑ ↓, Ctrl+R", "keyHistory"],
  ["Ctrl+O", "/show"],
  ["Ctrl+G", "keyEditor"],
  ["Ctrl+V", "keyImage"],
  ["@", "keyFile"],
  ["!", "keyShell"],
  ["Ctrl+D", "/quit"],
];
const BAR_CELLS = 20;

export async function helpCommand(
  client: ClientContext,
  commands: readonly { name: CommandName; takes?: string }[],
): Promise<void> {
  const rows = commands.map(({ name, takes }) => [`/${name}${takes ? ` [${takes}]` : ""}`, client.say(`/${name}`)]);
  for (const { name, takes, description } of client.extensionCommands.commands)
    rows.push([oneLine(`/${name} ${takes ?? ""}`, 40), oneLine(description, 70)]);
  client.ui.print(
    { kind: "table", title: ["commands"], rows },
    { kind: "table", title: ["keys"], rows: KEYS.map(([key, word]) => [key, client.say(word)]) },
  );
}

export function modelName({ model }: ClientContext): string {
  return model ? `${model.provider.id}/${model.model} ${model.effort}`.trim() : "";
}

/** What a Session is opened with. */
export function listSessionFacts(client: ClientContext, title = ""): string[][] {
  const { allow, safe, policy, verify, extensions } = client.setup.resolve();
  const { HOME } = client.launch.environment;
  const { workspace, extensions: found } = client.setup;
  const counts = [
    ["skillCount", found.skills],
    ["serverCount", found.servers],
    ["hookCount", extensions?.hooks ?? []],
  ] as const;
  const added = [
    ...found.instructions.map(({ path }) => path),
    ...counts.flatMap(([word, { length }]) => (length > 0 ? client.say(word, length) : [])),
  ];
  const named = allow.map((name) =>
    name === "network" && policy?.hosts ? `network (${policy.hosts.names.join(" ")})` : name,
  );
  return [
    [
      client.say("workspace"),
      HOME && `${workspace}/`.startsWith(`${HOME}/`) ? `~${workspace.slice(HOME.length)}` : workspace,
    ],
    ...(title ? [[client.say("session"), title]] : []),
    ...(client.session.worktree ? [[client.say("worktreeMark"), client.session.worktree]] : []),
    [client.say("model"), modelName(client) || client.say("noModel")],
    [client.say("grants"), safe ? client.say("safe") : named.join(", ") || client.say("readOnly")],
    ...verify.map((command) => [client.say("check"), command]),
    ...(added.length > 0 ? [[client.say("extensions"), added.join(", ")]] : []),
  ];
}

export async function statusCommand(client: ClientContext): Promise<void> {
  const { session, setup, model } = client;
  const { policy } = setup.resolve();
  const title = session.isStored ? (await findSession(client.qi, session.id)).title : "";
  const rows = [
    ...listSessionFacts(client, `${session.id} ${title}`),
    ...(model
      ? [[client.say("provider"), `${model.provider.baseUrl} · ${describeKeySource(model, client.launch.environment)}`]]
      : []),
    [client.say("mode"), client.say(client.mode)],
    [client.say("sandbox"), client.sandbox === "docker" ? `docker (${policy?.container?.image})` : client.sandbox],
    ...(policy?.mounts ?? []).map(({ id, path }) => [client.say("mounts"), `${path} (mount:${id}/)`]),
    [client.say("config"), setup.files.map(({ source }) => source).join("\n") || client.say("none")],
  ];
  client.ui.print({ kind: "table", rows });
}

/** Providers count only the whole, so the parts are estimates, scaled to that count. */
export async function contextCommand(client: ClientContext): Promise<void> {
  const use = (await readOutline(client)).context ?? ContextUse.create();
  const parts = {
    systemText: use.system,
    tools: use.tools,
    digest: use.digest,
    yours: use.user,
    replies: use.model,
    results: use.results,
  };
  const all = Object.values(parts).reduce((a, b) => a + b);
  const tokens = (count: number): string => client.say("tokens", count.toLocaleString("en"));
  const bar = (count: number): string =>
    "█".repeat(Math.round((count / (all || 1)) * BAR_CELLS)).padEnd(BAR_CELLS, "░");
  const window = client.say(
    use.assumed ? "windowAssumed" : "windowKnown",
    tokens(use.window),
    use.threshold.toLocaleString("en"),
  );
  const rows = [
    [client.say("used"), `${tokens(all)} · ${client.say("compactions", use.compactions)}`],
    [client.say("windowSize"), window],
    ...Object.entries(parts).flatMap(([word, count]) =>
      count ? [[client.say(word as Word), `${bar(count)} ${tokens(count)}`]] : [],
    ),
    ...use.largest.map(({ call, tokens: count }, index) => [
      index ? "" : client.say("largest"),
      `${tokens(count)} · ${oneLine(call, 40)}`,
    ]),
  ];
  client.ui.print({ kind: "table", title: ["context"], rows });
}

export async function todosCommand(client: ClientContext): Promise<void> {
  const all = client.session.timeline.todos;
  const text = todoLines(all, all.length)
    .map((line) => line.text.slice(2))
    .join("\n");
  client.ui.print(text ? { kind: "output", text } : notice(["noTodos"]));
}

export async function costCommand(client: ClientContext): Promise<void> {
  const row = (name: string, { usage = Usage.create(), costUsd }: { usage?: Usage; costUsd?: number }): string[] => [
    name,
    costUsd === undefined ? client.say("costUnknown") : dollars(costUsd),
    client.say("inOut", ...[usage.input, usage.cached, usage.output].map((count) => count.toLocaleString("en"))),
  ];
  // A resumed Run's totals take in its earlier stretches.
  const ends = new Map(
    (await readOutline(client)).segments.flatMap(({ run, ended }) =>
      ended?.steps || ended?.usage?.input ? [[run, ended]] : [],
    ),
  );
  const rows = [
    ...[...ends].map(([run, ended]) => row(run, ended)),
    row(client.say("total"), await findSession(client.qi, requireStoredId(client))),
  ];
  client.ui.print({ kind: "table", title: ["cost"], rows });
}
