// One Session, as an editor has it open.
import type { ContentBlock, McpServer, SessionModeState, SessionUpdate, StopReason } from "@agentclientprotocol/sdk";
import type { RunEnded } from "../../../proto/gen/qi/v1/events.ts";
import type { Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { Asks, type Plan } from "../../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { checkApart, newSessionId } from "../../../proto/sys/paths.ts";
import type { Answer } from "../../client/answers.ts";
import { attend, type Request, withFirst } from "../../client/attend.ts";
import type { Connection } from "../../client/client.ts";
import { replayConversation } from "../../client/conversation.ts";
import { describeError } from "../../client/errors.ts";
import { Mcp } from "../../client/mcp.ts";
import { chooseModel } from "../../client/provider.ts";
import { checkWorkspace, findSession, unlessAbsent } from "../../client/sessions.ts";
import { Setup } from "../../client/setup.ts";
import { stopTasks } from "../../client/tasks.ts";
import { CAPABILITIES, MODES } from "../../settings/choices.ts";
import { warningsOf } from "../../settings/extensions/discover.ts";
import type { Server } from "../../settings/extensions/servers.ts";
import { type Origin, workspaceOf } from "../../settings/flags.ts";
import { type ActionView, startsTask } from "../../view/actions.ts";
import { fenced } from "../../view/markdown.ts";
import { shortRevision } from "../../view/text.ts";
import { type Say, speaking } from "../../view/words.ts";
import { type Asking, approve, choose, type Editor, elicit } from "./asking.ts";
import { promptOf } from "./prompt.ts";
import { editorsServer, offerServer } from "./servers.ts";
import { said, textOf, Updates } from "./updates.ts";

export interface Opening {
  sessionId?: string;
  cwd: string;
  mcpServers?: McpServer[];
  additionalDirectories?: string[];
}

const OWN_COMMAND = /^\/(compact|resume)(?:\s+(.*))?$/s;

export class EditorSession {
  readonly id: string;
  readonly #qi: Connection;
  readonly #editor: Editor;
  readonly #setup: Setup;
  readonly #servers: Server[];
  /** Warnings and servers that the person has had. */
  readonly #told = new Set<string>();
  #live: { cancel: AbortController; over: Promise<unknown> } | undefined;
  #ended: RunEnded | undefined;
  #startedTask = false;
  /** While there is a Run: resolves once the kernel has it, or it has failed to start. */
  #started: Promise<unknown> | undefined;
  #amended: Promise<void> = Promise.resolve();

  static async open(given: Origin, qi: Connection, editor: Editor, opening: Opening): Promise<EditorSession> {
    const { sessionId, cwd, mcpServers = [], additionalDirectories = [] } = opening;
    const origin = {
      ...given,
      flags: { ...given.flags, C: cwd, addDir: [...(given.flags.addDir ?? []), ...additionalDirectories] },
    };
    const [stored, workspace] = [
      sessionId === undefined ? undefined : await findSession(qi, sessionId),
      workspaceOf(origin),
    ];
    if (stored) checkWorkspace(origin, stored);
    checkApart(origin.home, workspace);
    const setup = await Setup.read(origin, workspace);
    setup.adopt(stored?.watcher ? undefined : stored?.options);
    setup.asks = Asks.create({
      capabilities: [...CAPABILITIES],
      places: true,
      questions: !!editor.capabilities.elicitation?.form,
    });
    await chooseModel(qi, setup.settings(), origin.environment);
    return new EditorSession(stored?.id ?? newSessionId(), qi, editor, setup, mcpServers.map(editorsServer));
  }

  private constructor(id: string, qi: Connection, editor: Editor, setup: Setup, servers: Server[]) {
    this.id = id;
    this.#qi = qi;
    this.#editor = editor;
    this.#setup = setup;
    this.#servers = servers;
  }

  get #say(): Say {
    return speaking(this.#setup.look.language);
  }

  async greet(replay: boolean): Promise<{ sessionId: string; modes: SessionModeState }> {
    const [say, { prompts, skills }] = [this.#say, this.#setup.found];
    if (replay) await this.#show(replayConversation(this.#qi, this.id), true);
    const availableCommands = [
      ...(["compact", "resume"] as const).map((name) => ({ name, description: say(`/${name}`) })),
      ...prompts.map(({ name, description, takes }) => ({ name, description, input: { hint: takes } })),
      ...skills.map(({ name, about }) => ({ name: `skill:${name}`, description: about, input: { hint: "" } })),
    ];
    // An editor knows of a new Session only once this has been answered.
    setImmediate(() => void this.#tell({ sessionUpdate: "available_commands_update", availableCommands }));
    const availableModes = MODES.map((id) => ({ id, name: say(id) }));
    return { sessionId: this.id, modes: { currentModeId: this.#setup.settings().mode, availableModes } };
  }

  /** A live Run gets it at once. */
  async setMode(id: string): Promise<void> {
    const mode = MODES.find((each) => each === id);
    if (!mode) throw new Refusal(`The modes are: ${MODES.join(", ")}.`);
    this.#setup.add({ mode });
    const turn = this.#amended.then(() => this.#amend());
    this.#amended = turn.catch(() => {});
    await turn;
    await this.#tell({ sessionUpdate: "current_mode_update", currentModeId: this.#setup.settings().mode });
  }

  /** A Run that is still starting has taken an earlier mode, and cannot be told yet. */
  async #amend(): Promise<void> {
    if (!this.#started) return;
    await this.#started;
    const change = { session: this.id, options: { mode: this.#setup.settings().mode } };
    await this.#qi
      .retrying(() => this.#qi.kernel.amend(change))
      .catch((error: unknown) => {
        if (refusalKind(error) !== "over") throw error;
      });
  }

  async prompt(blocks: ContentBlock[], withdrawn: AbortSignal): Promise<StopReason> {
    if (this.#live) throw new Refusal(`Session ${this.id} is busy. Wait for its Run, or cancel that.`);
    const cancel = new AbortController();
    const signal = AbortSignal.any([cancel.signal, withdrawn]);
    const turn = this.#turn(blocks, { ...this.#editor, sessionId: this.id, say: this.#say, signal });
    this.#live = { cancel, over: turn.catch(() => {}) };
    try {
      const { status, reason, message } = (await turn) ?? {};
      if (status === "failed") throw new Error(message);
      if (signal.aborted || status === "cancelled") return "cancelled";
      return reason === "budget" ? "max_turn_requests" : "end_turn";
    } catch (error) {
      if (signal.aborted) return "cancelled";
      throw error;
    } finally {
      this.#live = undefined;
    }
  }

  cancel(): void {
    this.#live?.cancel.abort();
  }

  async close(): Promise<void> {
    this.cancel();
    await this.#live?.over;
    if (this.#startedTask) await stopTasks(this.#qi, this.id);
  }

  async #turn(blocks: ContentBlock[], asking: Asking): Promise<RunEnded | undefined> {
    const request = promptOf(blocks);
    await this.#prepare(asking);
    const [, command, rest = ""] = OWN_COMMAND.exec(request.prompt) ?? [];
    if (command === "compact") await this.#run({ compact: { focus: rest } }, asking);
    else if (command) await this.#resume(rest, asking);
    else await this.#run({ ...request, resume: await this.#awaitsAnswer() }, asking);
    const plan = this.#ended?.plan;
    if (plan && (await accepts(asking, plan))) {
      this.#setup.add({ mode: "agent" });
      await this.#tell({ sessionUpdate: "current_mode_update", currentModeId: "agent" });
      await this.#run({ plan: plan.revision, accept: true }, asking);
    }
    return this.#ended;
  }

  async #resume(prompt: string, asking: Asking): Promise<void> {
    const stored = await findSession(this.#qi, this.id).catch(unlessAbsent);
    if (!stored || stored.status === "completed") throw new Refusal(asking.say("nothingToResume"));
    await this.#run({ resume: true, prompt }, asking);
  }

  /** The log says, since a terminal may have answered meanwhile. */
  async #awaitsAnswer(): Promise<boolean> {
    return (await findSession(this.#qi, this.id).catch(unlessAbsent))?.reason === "question";
  }

  async #prepare(asking: Asking): Promise<void> {
    const [qi, setup] = [this.#qi, this.#setup];
    await qi.renew();
    await setup.reload();
    const own = this.#servers.filter(({ name }) => !setup.found.servers.some((each) => each.name === name));
    setup.found.servers.push(...own);
    const fresh = (text: string): boolean => this.#told.size < this.#told.add(text).size;
    const note = (text: string): Promise<void> => this.#tell(said("agent", `${fenced(text)}\n\n`));
    for (const warning of warningsOf(setup.found, setup.files).filter(fresh)) await note(warning);
    const mcp = new Mcp(qi, setup.workspace, setup.settings(), setup.origin.environment);
    for (const server of own.filter(({ id }) => fresh(id)))
      await offerServer(asking, mcp, server, (url) => void note(url)).catch((error: unknown) =>
        note(describeError(error)),
      );
  }

  #run(request: Request, asking: Asking): Promise<void> {
    const ask = async (action: ActionView, signal: AbortSignal): Promise<Answer> => {
      const [question, now] = [action.asked?.question, { ...asking, signal }];
      const given = await (question ? elicit(now, action.action, question) : approve(now, action));
      if (!given && !signal.aborted) this.cancel();
      return given ?? { verdict: "refused" };
    };
    const updates = attend(this.#qi, this.#setup, this.id, request, { cancel: asking.signal, ask });
    const first = updates.next();
    this.#started = first.catch(() => {});
    return this.#show(withFirst(first, updates), false).finally(() => {
      this.#started = undefined;
    });
  }

  async #show(source: AsyncIterable<Update>, replay: boolean): Promise<void> {
    const updates = new Updates(this.id, replay);
    for await (const { events, previews } of source) {
      this.#startedTask ||=
        !replay && events.some(({ body }) => body?.$case === "actionDecided" && startsTask(body.value));
      const news = [
        ...previews.flatMap((each) => updates.stream(each)),
        ...events.flatMap((each) => updates.add(each)),
      ];
      for (const update of news) await this.#tell(update);
    }
    this.#ended = updates.closing.ended;
  }

  /** An editor that has gone has also cancelled the Run. */
  #tell(update: SessionUpdate): Promise<void> {
    return this.#editor.client.notify("session/update", { sessionId: this.id, update }).catch(() => {});
  }
}

async function accepts(asking: Asking, { revision, text }: Plan): Promise<boolean> {
  const [{ say }, short] = [asking, shortRevision(revision)];
  const content = [{ type: "content", content: textOf(text) } as const];
  const call = { toolCallId: `plan-${short}`, title: say("reviewPlan", short), kind: "switch_mode", content } as const;
  const chosen = await choose(asking, call, [
    { optionId: "accept", kind: "allow_once", name: say("plan.accept") },
    { optionId: "later", kind: "reject_once", name: say("notNow") },
  ]);
  return chosen === "accept";
}
