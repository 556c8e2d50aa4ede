// A Session that an editor has open over the Agent Client Protocol (ACP). It turns the editor's prompts into Runs, and
// sends back their updates.

import type {
  ContentBlock,
  McpServer,
  SessionConfigOption,
  SessionModeState,
  SessionUpdate,
  StopReason,
} from "@agentclientprotocol/sdk";
import pLimit, { type LimitFunction } from "p-limit";
import type { RunEnded } from "../../../proto/gen/qi/v1/events.ts";
import type { Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { Asks } from "../../../proto/gen/qi/v1/types.ts";
import { refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { newSessionId, refusePrivateOverlap } from "../../../proto/sys/paths.ts";
import { defer } from "../../client/abort-signals.ts";
import { type ActionView, startsTask } from "../../client/actions.ts";
import type { Answer } from "../../client/answers.ts";
import { readArtifact } from "../../client/artifacts.ts";
import type { Connection } from "../../client/client.ts";
import { replayConversation } from "../../client/conversation.ts";
import { driveRun, type RunRequest } from "../../client/drive.ts";
import { describeError, logIfBug } from "../../client/errors.ts";
import { createMcpClient } from "../../client/mcp.ts";
import { describeProblem, type Language } from "../../client/problem-words/index.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { checkWorkspace, findSession, ignoreAbsent } from "../../client/sessions.ts";
import { stopTasks } from "../../client/tasks.ts";
import { CAPABILITIES, MODES } from "../../settings/choices.ts";
import type { McpServerConfig } from "../../settings/extensions/servers.ts";
import { type LaunchContext, resolveWorkspace } from "../../settings/flags.ts";
import { toCodeBlock } from "../../view/markdown.ts";
import { listWarnings } from "../../view/warnings.ts";
import { sayIn, type Translate } from "../../view/words/index.ts";
import { messageChunk } from "./content.ts";
import type { ReadArtifact } from "./diffs.ts";
import { ModelPicker } from "./models.ts";
import { parsePromptBlocks } from "./prompt.ts";
import { askForApproval, askQuestion, askToAcceptPlan, type Editor, type EditorTurn } from "./questions.ts";
import { offerToBindServer, parseEditorServer } from "./servers.ts";
import { UpdateTranslator } from "./updates.ts";

export interface OpenRequest {
  sessionId?: string;
  cwd: string;
  mcpServers?: McpServer[];
  additionalDirectories?: string[];
}

export interface OpenResponse {
  sessionId: string;
  modes: SessionModeState;
  configOptions: SessionConfigOption[];
}

const BUILT_IN_COMMAND = /^\/(compact|resume)(?:\s+(.*))?$/s;

export class EditorSession {
  readonly id: string;
  readonly #qi: Connection;
  readonly #editor: Editor;
  readonly #setup: SessionSetup;
  readonly #models: ModelPicker;
  readonly #servers: McpServerConfig[];
  readonly #readArtifact: ReadArtifact = (hash) => readArtifact(this.#qi, this.id, hash);
  /** The warning texts and server ids that have already been shown, so that each appears only once. */
  readonly #shown = new Set<string>();
  /** The prompt that is being handled. ACP calls this a turn, and it may span several Runs. */
  #liveTurn: { cancel: AbortController; finished: Promise<unknown> } | undefined;
  #lastRunEnded: RunEnded | undefined;
  /** True if a Run started a background task, which must be stopped when the Session closes. */
  #hasStartedBackgroundTask = false;
  /** Set while a Run is active. Resolves once the kernel has accepted the Run, or the Run has failed to start. */
  #runStarted: Promise<unknown> | undefined;
  /** Serialises changes to the live Run's mode. */
  readonly #queueAmendment: LimitFunction = pLimit(1);

  static async open(
    baseLaunch: LaunchContext,
    qi: Connection,
    editor: Editor,
    request: OpenRequest,
  ): Promise<EditorSession> {
    const { sessionId, cwd, mcpServers = [], additionalDirectories = [] } = request;
    const addDir = [...(baseLaunch.flags.addDir ?? []), ...additionalDirectories];
    const launch = { ...baseLaunch, flags: { ...baseLaunch.flags, C: cwd, addDir } };
    const stored = sessionId === undefined ? undefined : await findSession(qi, sessionId);
    const workspace = resolveWorkspace(launch);
    if (stored) checkWorkspace(launch, stored);
    refusePrivateOverlap(launch.home, workspace);
    const setup = await SessionSetup.read(launch, workspace);
    // A watcher's permissions were meant for its own prompt, so they are not inherited.
    setup.resetToLastRun(stored?.watcher ? undefined : stored?.options);
    // These are the things that the editor's user may be asked about. `places` covers sensitive files, paths outside
    // the workspace and leaving the sandbox.
    setup.asks = Asks.create({
      capabilities: [...CAPABILITIES],
      places: true,
      questions: !!editor.capabilities.elicitation?.form,
      wholeFiles: true,
    });
    const models = await ModelPicker.open(qi, setup);
    return new EditorSession(
      stored?.id ?? newSessionId(),
      qi,
      editor,
      setup,
      models,
      mcpServers.map(parseEditorServer),
    );
  }

  private constructor(
    id: string,
    qi: Connection,
    editor: Editor,
    setup: SessionSetup,
    models: ModelPicker,
    servers: McpServerConfig[],
  ) {
    this.id = id;
    this.#qi = qi;
    this.#editor = editor;
    this.#setup = setup;
    this.#models = models;
    this.#servers = servers;
  }

  get language(): Language {
    return this.#setup.appearance.language;
  }

  get #say(): Translate {
    return sayIn(this.language);
  }

  /** Sends the editor the conversation so far. */
  async replay(): Promise<void> {
    const translator = this.#createTranslator({ isReplay: true });
    for await (const update of replayConversation(this.#qi, this.id)) await this.#forward(translator, update);
  }

  /** Returns the response to the request that opened the Session, and then sends the editor its slash commands. */
  finishOpening(): OpenResponse {
    const say = this.#say;
    const { prompts, skills } = this.#setup.extensions;
    const availableCommands = [
      ...(["compact", "resume"] as const).map((name) => ({ name, description: say(`/${name}`) })),
      ...prompts.map(({ name, description, takes }) => ({ name, description, input: { hint: takes } })),
      ...skills.map(({ name, about }) => ({ name: `skill:${name}`, description: about, input: { hint: "" } })),
    ];
    // The editor learns the Session's id from the response, so the commands must be sent after it.
    setImmediate(() => void this.#notify({ sessionUpdate: "available_commands_update", availableCommands }));
    const availableModes = MODES.map((id) => ({ id, name: say(id) }));
    const modes = { currentModeId: this.#setup.resolve().mode, availableModes };
    return { sessionId: this.id, modes, configOptions: this.#listConfigOptions() };
  }

  /** Returns all the options, with their new values. */
  async setConfigOption(id: string, value: string): Promise<SessionConfigOption[]> {
    if (id === "mode") await this.setMode(value);
    else if (id === "model") await this.#models.choose(value);
    else throw new Refusal("The options are: mode, model.");
    return this.#listConfigOptions();
  }

  /** The mode is an option too, because an editor that shows options may ignore the list of modes. */
  #listConfigOptions(): SessionConfigOption[] {
    const say = this.#say;
    const options = MODES.map((value) => ({ value, name: say(value) }));
    const currentValue = this.#setup.resolve().mode;
    return [
      { id: "mode", name: say("option.mode"), category: "mode", type: "select", currentValue, options },
      this.#models.toConfigOption(say("option.model")),
    ];
  }

  /** The mode also applies at once to a live Run. */
  async setMode(id: string): Promise<void> {
    const mode = MODES.find((each) => each === id);
    if (!mode) throw new Refusal(`The modes are: ${MODES.join(", ")}.`);
    this.#setup.add({ mode });
    await this.#queueAmendment(() => this.#amendLiveRun());
    await this.#announceMode();
  }

  async #announceMode(): Promise<void> {
    await this.#notify({ sessionUpdate: "current_mode_update", currentModeId: this.#setup.resolve().mode });
    await this.#notify({ sessionUpdate: "config_option_update", configOptions: this.#listConfigOptions() });
  }

  /** A Run that is still starting has the old mode and cannot be amended yet, so this waits until it has started. */
  async #amendLiveRun(): Promise<void> {
    if (!this.#runStarted) return;
    await this.#runStarted;
    const change = { session: this.id, options: { mode: this.#setup.resolve().mode } };
    await this.#qi
      .retrying(() => this.#qi.kernel.amend(change))
      .catch((error: unknown) => {
        // "over" means that the Run has just ended, so there is nothing to amend.
        if (refusalKind(error) !== "over") throw error;
      });
  }

  async prompt(blocks: ContentBlock[], requestSignal: AbortSignal): Promise<StopReason> {
    if (this.#liveTurn) throw new Refusal(`Session ${this.id} is busy. Wait for its Run, or cancel that.`);
    const cancel = new AbortController();
    const signal = AbortSignal.any([cancel.signal, requestSignal]);
    const done = this.#runTurn(blocks, { ...this.#editor, sessionId: this.id, say: this.#say, signal });
    this.#liveTurn = { cancel, finished: done.catch(() => {}) };
    try {
      const ended = await done;
      if (ended?.status === "failed") throw new Error(describeProblem(ended, this.language));
      if (signal.aborted || ended?.status === "cancelled") return "cancelled";
      return ended?.reason === "budget" ? "max_turn_requests" : "end_turn";
    } catch (error) {
      if (signal.aborted) return "cancelled";
      throw error;
    } finally {
      this.#liveTurn = undefined;
    }
  }

  cancel(): void {
    this.#liveTurn?.cancel.abort();
  }

  async close(): Promise<void> {
    this.cancel();
    await this.#liveTurn?.finished;
    if (this.#hasStartedBackgroundTask) await stopTasks(this.#qi, this.id);
  }

  async #runTurn(blocks: ContentBlock[], turn: EditorTurn): Promise<RunEnded | undefined> {
    const request = parsePromptBlocks(blocks);
    await this.#prepareTurn(turn);
    const [, command, rest = ""] = BUILT_IN_COMMAND.exec(request.prompt) ?? [];
    if (command === "compact") await this.#run({ compact: { focus: rest } }, turn);
    else if (command) await this.#resume(rest, turn);
    else await this.#run({ ...request, resume: await this.#isParkedOnQuestion() }, turn);
    const plan = this.#lastRunEnded?.plan;
    if (plan && (await askToAcceptPlan(turn, plan))) {
      this.#setup.add({ mode: "agent" });
      await this.#announceMode();
      await this.#run({ plan: plan.revision, accept: true }, turn);
    }
    return this.#lastRunEnded;
  }

  async #resume(prompt: string, turn: EditorTurn): Promise<void> {
    const stored = await findSession(this.#qi, this.id).catch(ignoreAbsent);
    if (!stored || stored.status === "completed") throw new Refusal(turn.say("nothingToResume"));
    await this.#run({ resume: true, prompt }, turn);
  }

  /** True if the last Run parked on a question. This asks the kernel, because a terminal may have answered it since. */
  async #isParkedOnQuestion(): Promise<boolean> {
    const stored = await findSession(this.#qi, this.id).catch(ignoreAbsent);
    return stored?.reason === "question";
  }

  /** Reloads the settings, shows new warnings, and offers to bind the editor's MCP servers. */
  async #prepareTurn(turn: EditorTurn): Promise<void> {
    const qi = this.#qi;
    const setup = this.#setup;
    await qi.renew();
    await setup.reload();
    const configuredNames = setup.extensions.servers.map(({ name }) => name);
    const editorServers = this.#servers.filter(({ name }) => !configuredNames.includes(name));
    setup.extensions.servers.push(...editorServers);
    const showNote = (text: string): Promise<void> => this.#notify(messageChunk("agent", `${toCodeBlock(text)}\n\n`));
    const newWarnings = listWarnings(setup.extensions, setup.files).filter((warning) => this.#markShown(warning));
    for (const warning of newWarnings) await showNote(warning);
    const mcp = createMcpClient(qi, setup);
    const newServers = editorServers.filter(({ id }) => this.#markShown(id));
    for (const server of newServers) {
      try {
        await offerToBindServer(turn, mcp, server, (url) => void showNote(url));
      } catch (error) {
        logIfBug(error);
        await showNote(describeError(error, this.language));
      }
    }
  }

  /** Records a warning or a server id as shown. Returns false if it already was. */
  #markShown(key: string): boolean {
    if (this.#shown.has(key)) return false;
    this.#shown.add(key);
    return true;
  }

  async #run(request: RunRequest, turn: EditorTurn): Promise<void> {
    const ask = async (action: ActionView, signal: AbortSignal): Promise<Answer> => {
      const question = action.asked?.question;
      const forAction = { ...turn, signal };
      const answer = question
        ? await askQuestion(forAction, action.action, question)
        : await askForApproval(forAction, action, this.#readArtifact);
      // Dismissing the question cancels the whole turn.
      if (!answer && !signal.aborted) this.cancel();
      return answer ?? { verdict: "refused" };
    };
    const started = defer<void>();
    this.#runStarted = started.promise;
    const translator = this.#createTranslator({ isReplay: false });
    try {
      const ending = await driveRun(this.#qi, this.#setup, this.id, request, {
        cancel: turn.signal,
        expandsTemplates: true,
        onStart: () => started.resolve(),
        onUpdate: (update) => {
          this.#hasStartedBackgroundTask ||= update.events.some(
            ({ body }) => body?.$case === "actionDecided" && startsTask(body.value),
          );
          return this.#forward(translator, update);
        },
        ask,
      });
      this.#lastRunEnded = ending?.ended;
    } finally {
      started.resolve();
      this.#runStarted = undefined;
    }
  }

  #createTranslator({ isReplay }: { isReplay: boolean }): UpdateTranslator {
    return new UpdateTranslator(this.id, { isReplay, language: this.language, readArtifact: this.#readArtifact });
  }

  async #forward(translator: UpdateTranslator, { events, previews }: Update): Promise<void> {
    const updates = previews.flatMap((preview) => translator.stream(preview));
    for (const event of events) updates.push(...(await translator.add(event)));
    for (const update of updates) await this.#notify(update);
  }

  /** A failure is ignored: it means that the editor has gone, which also cancels the Run. */
  #notify(update: SessionUpdate): Promise<void> {
    return this.#editor.client.notify("session/update", { sessionId: this.id, update }).catch(() => {});
  }
}
