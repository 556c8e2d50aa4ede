// One Session, as an editor has it open.

import type { ContentBlock, McpServer, SessionModeState, SessionUpdate, StopReason } from "@agentclientprotocol/sdk";
import pLimit, { type LimitFunction } from "p-limit";
import type { RunEnded } from "../../../proto/gen/qi/v1/events.ts";
import type { Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { Asks, type Plan } from "../../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { newSessionId, refusePrivateOverlap } from "../../../proto/sys/paths.ts";
import { type ActionView, startsTask } from "../../client/actions.ts";
import type { Answer } from "../../client/answers.ts";
import type { Connection } from "../../client/client.ts";
import { replayConversation } from "../../client/conversation.ts";
import { driveRun, type RunRequest } from "../../client/drive.ts";
import { describeError } from "../../client/errors.ts";
import { createMcpClient } from "../../client/mcp.ts";
import { describeProblem, type Language } from "../../client/problem-words/index.ts";
import { chooseModel } from "../../client/provider.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { checkWorkspace, findSession, ignoreAbsent } from "../../client/sessions.ts";
import { stopTasks } from "../../client/tasks.ts";
import { defer } from "../../client/waiting.ts";
import { CAPABILITIES, MODES } from "../../settings/choices.ts";
import type { McpServerConfig } from "../../settings/extensions/servers.ts";
import { type LaunchContext, workspaceOf } from "../../settings/flags.ts";
import { fenced } from "../../view/markdown.ts";
import { shortRevision } from "../../view/text.ts";
import { listWarnings } from "../../view/warnings.ts";
import { type Say, sayIn } from "../../view/words/index.ts";
import { parsePromptBlocks } from "./prompt.ts";
import { askForApproval, askQuestion, type Editor, type EditorTurn, requestPermission } from "./questions.ts";
import { offerToBindServer, parseEditorServer } from "./servers.ts";
import { messageChunk, textBlock, UpdateTranslator } from "./updates.ts";

export interface OpenRequest {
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
  readonly #setup: SessionSetup;
  readonly #servers: McpServerConfig[];
  /** Warnings and servers that the person has had. */
  readonly #told = new Set<string>();
  #live: { cancel: AbortController; over: Promise<unknown> } | undefined;
  #ended: RunEnded | undefined;
  #startedTask = false;
  /** While there is a Run: resolves once the kernel has it, or it has failed to start. */
  #started: Promise<unknown> | undefined;
  readonly #amendInTurn: LimitFunction = pLimit(1);

  static async open(
    given: LaunchContext,
    qi: Connection,
    editor: Editor,
    opening: OpenRequest,
  ): Promise<EditorSession> {
    const { sessionId, cwd, mcpServers = [], additionalDirectories = [] } = opening;
    const launch = {
      ...given,
      flags: { ...given.flags, C: cwd, addDir: [...(given.flags.addDir ?? []), ...additionalDirectories] },
    };
    const stored = sessionId === undefined ? undefined : await findSession(qi, sessionId);
    const workspace = workspaceOf(launch);
    if (stored) checkWorkspace(launch, stored);
    refusePrivateOverlap(launch.home, workspace);
    const setup = await SessionSetup.read(launch, workspace);
    setup.resetToLastRun(stored?.watcher ? undefined : stored?.options);
    setup.asks = Asks.create({
      capabilities: [...CAPABILITIES],
      places: true,
      questions: !!editor.capabilities.elicitation?.form,
    });
    await chooseModel(qi, setup.resolve(), launch.environment);
    return new EditorSession(stored?.id ?? newSessionId(), qi, editor, setup, mcpServers.map(parseEditorServer));
  }

  private constructor(id: string, qi: Connection, editor: Editor, setup: SessionSetup, servers: McpServerConfig[]) {
    this.id = id;
    this.#qi = qi;
    this.#editor = editor;
    this.#setup = setup;
    this.#servers = servers;
  }

  get language(): Language {
    return this.#setup.appearance.language;
  }

  get #say(): Say {
    return sayIn(this.language);
  }

  async greet(replay: boolean): Promise<{ sessionId: string; modes: SessionModeState }> {
    const say = this.#say;
    const { prompts, skills } = this.#setup.extensions;
    if (replay) await this.#replay();
    const availableCommands = [
      ...(["compact", "resume"] as const).map((name) => ({ name, description: say(`/${name}`) })),
      ...prompts.map(({ name, description, takes }) => ({ name, description, input: { hint: takes } })),
      ...skills.map(({ name, about }) => ({ name: `skill:${name}`, description: about, input: { hint: "" } })),
    ];
    // An editor knows of a new Session only once this has been answered.
    setImmediate(() => void this.#tell({ sessionUpdate: "available_commands_update", availableCommands }));
    const availableModes = MODES.map((id) => ({ id, name: say(id) }));
    return { sessionId: this.id, modes: { currentModeId: this.#setup.resolve().mode, availableModes } };
  }

  /** A live Run gets it at once. */
  async setMode(id: string): Promise<void> {
    const mode = MODES.find((each) => each === id);
    if (!mode) throw new Refusal(`The modes are: ${MODES.join(", ")}.`);
    this.#setup.add({ mode });
    await this.#amendInTurn(() => this.#amend());
    await this.#tell({ sessionUpdate: "current_mode_update", currentModeId: this.#setup.resolve().mode });
  }

  /** A Run that is still starting has taken an earlier mode, and cannot be told yet. */
  async #amend(): Promise<void> {
    if (!this.#started) return;
    await this.#started;
    const change = { session: this.id, options: { mode: this.#setup.resolve().mode } };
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
    const done = this.#turn(blocks, { ...this.#editor, sessionId: this.id, say: this.#say, signal });
    this.#live = { cancel, over: done.catch(() => {}) };
    try {
      const ended = await done;
      if (ended?.status === "failed") throw new Error(describeProblem(ended, this.language));
      if (signal.aborted || ended?.status === "cancelled") return "cancelled";
      return ended?.reason === "budget" ? "max_turn_requests" : "end_turn";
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

  async #turn(blocks: ContentBlock[], turn: EditorTurn): Promise<RunEnded | undefined> {
    const request = parsePromptBlocks(blocks);
    await this.#prepare(turn);
    const [, command, rest = ""] = OWN_COMMAND.exec(request.prompt) ?? [];
    if (command === "compact") await this.#run({ compact: { focus: rest } }, turn);
    else if (command) await this.#resume(rest, turn);
    else await this.#run({ ...request, resume: await this.#awaitsAnswer() }, turn);
    const plan = this.#ended?.plan;
    if (plan && (await accepts(turn, plan))) {
      this.#setup.add({ mode: "agent" });
      await this.#tell({ sessionUpdate: "current_mode_update", currentModeId: "agent" });
      await this.#run({ plan: plan.revision, accept: true }, turn);
    }
    return this.#ended;
  }

  async #resume(prompt: string, turn: EditorTurn): Promise<void> {
    const stored = await findSession(this.#qi, this.id).catch(ignoreAbsent);
    if (!stored || stored.status === "completed") throw new Refusal(turn.say("nothingToResume"));
    await this.#run({ resume: true, prompt }, turn);
  }

  /** The log says, since a terminal may have answered meanwhile. */
  async #awaitsAnswer(): Promise<boolean> {
    return (await findSession(this.#qi, this.id).catch(ignoreAbsent))?.reason === "question";
  }

  async #prepare(turn: EditorTurn): Promise<void> {
    const qi = this.#qi;
    const setup = this.#setup;
    await qi.renew();
    await setup.reload();
    const own = this.#servers.filter(({ name }) => !setup.extensions.servers.some((each) => each.name === name));
    setup.extensions.servers.push(...own);
    const fresh = (text: string): boolean => this.#told.size < this.#told.add(text).size;
    const note = (text: string): Promise<void> => this.#tell(messageChunk("agent", `${fenced(text)}\n\n`));
    for (const warning of listWarnings(setup.extensions, setup.files).filter(fresh)) await note(warning);
    const mcp = createMcpClient(qi, setup);
    for (const server of own.filter(({ id }) => fresh(id)))
      await offerToBindServer(turn, mcp, server, (url) => void note(url)).catch((error: unknown) =>
        note(describeError(error, this.language)),
      );
  }

  async #run(request: RunRequest, turn: EditorTurn): Promise<void> {
    const ask = async (action: ActionView, signal: AbortSignal): Promise<Answer> => {
      const question = action.asked?.question;
      const forAction = { ...turn, signal };
      const given = await (question
        ? askQuestion(forAction, action.action, question)
        : askForApproval(forAction, action));
      if (!given && !signal.aborted) this.cancel();
      return given ?? { verdict: "refused" };
    };
    const started = defer<void>();
    this.#started = started.promise;
    const updates = new UpdateTranslator(this.id, false, this.language);
    try {
      const ending = await driveRun(this.#qi, this.#setup, this.id, request, {
        cancel: turn.signal,
        expandsTemplates: true,
        onStart: () => started.resolve(),
        onUpdate: (update) => {
          this.#startedTask ||= update.events.some(
            ({ body }) => body?.$case === "actionDecided" && startsTask(body.value),
          );
          return this.#show(updates, update);
        },
        ask,
      });
      this.#ended = ending?.ended;
    } finally {
      started.resolve();
      this.#started = undefined;
    }
  }

  async #replay(): Promise<void> {
    const updates = new UpdateTranslator(this.id, true, this.language);
    for await (const update of replayConversation(this.#qi, this.id)) await this.#show(updates, update);
  }

  async #show(updates: UpdateTranslator, { events, previews }: Update): Promise<void> {
    const news = [...previews.flatMap((each) => updates.stream(each)), ...events.flatMap((each) => updates.add(each))];
    for (const update of news) await this.#tell(update);
  }

  /** An editor that has gone has also cancelled the Run. */
  #tell(update: SessionUpdate): Promise<void> {
    return this.#editor.client.notify("session/update", { sessionId: this.id, update }).catch(() => {});
  }
}

async function accepts(turn: EditorTurn, { revision, text }: Plan): Promise<boolean> {
  const { say } = turn;
  const short = shortRevision(revision);
  const content = [{ type: "content", content: textBlock(text) } as const];
  const call = { toolCallId: `plan-${short}`, title: say("reviewPlan", short), kind: "switch_mode", content } as const;
  const chosen = await requestPermission(turn, call, [
    { optionId: "accept", kind: "allow_once", name: say("plan.accept") },
    { optionId: "later", kind: "reject_once", name: say("notNow") },
  ]);
  return chosen === "accept";
}
