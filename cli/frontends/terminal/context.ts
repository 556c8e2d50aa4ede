// The interfaces through which slash commands and forms use the terminal client. Importing the client itself would
// create an import cycle.

import type { Connection } from "../../client/client.ts";
import type { DeliveryRequest } from "../../client/deliver.ts";
import type { RunRequest } from "../../client/drive.ts";
import type { Language } from "../../client/problem-words/index.ts";
import type { ModelSelection, Providers } from "../../client/provider.ts";
import type { SessionSetup } from "../../client/session-setup.ts";
import type { UndoOutcome, UndoRequest } from "../../client/undo.ts";
import type { MODES, SANDBOXES } from "../../settings/choices.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { Settings } from "../../settings/settings.ts";
import type { Timeline } from "../../view/timeline.ts";
import type { Phrase, Translate } from "../../view/words/index.ts";
import type { Message, Ui } from "./ui.ts";

/** Which of a live Run's settings has changed. */
export type SettingsChange = "mode" | "model" | "grants";

/** Why no model can be called. */
export interface ModelProblem {
  /** The error message, already translated. */
  text: string;
  /** True if no model has ever been set up. The user is then asked to log in, without a warning. */
  isFirstUse: boolean;
}

/** Whether commands can run in the chosen sandbox. `text` is the refusal, already translated, and `code` its kind. */
export type SandboxState = { kind: "untried" | "working" } | { kind: "broken"; code: string; text: string };

/** A slash command that a template, a skill or an MCP server adds. */
export interface ExtensionCommand {
  name: string;
  description: string;
  /** The arguments that it takes, as /help shows them. */
  takes?: string;
}

/** A Run or an undo that this terminal is running or following, from the request until it ends. */
export interface LiveWork {
  readonly startedAtMs: number;
  readonly cancel: AbortController;
  readonly canCancel: boolean;
}

/** The Session that the terminal shows. */
export interface SessionContext {
  readonly id: string;
  readonly timeline: Timeline;
  /** True once the kernel has stored events for it. A new Session is not stored until its first Run. */
  readonly isStored: boolean;
  /** True if this terminal has started a Run in it. */
  readonly hasStartedRun: boolean;
  /** The path of its open worktree, or an empty string. */
  readonly worktree: string;
  readonly live: LiveWork | undefined;
  /** Closes the forms that follow up on the last Run (see follow-up.ts). Aborted when new work starts. */
  readonly followUpSignal: AbortSignal;
  /** Call `refresh` when a background task may have started or stopped. */
  readonly tasks: { refresh(): void };
  /** Starts a Run. If it fails to start, `message` is put back in the input box. */
  start(request: RunRequest, message?: Message): void;
  /** Starts a Run with the message, or steers the live one. */
  send(message: Message): Promise<void>;
  /** Sends the message once no Run is live. */
  enqueue(message: Message): Promise<void>;
  /** Runs an undo, a redo, a rewind, or a worktree's apply or drop. It cannot be cancelled once it has started. */
  undo(request: UndoRequest, onDone: (outcome: UndoOutcome) => void): void;
  /** Delivers what the Session's Runs have changed. */
  deliver(request: DeliveryRequest): void;
  cancel(): void;
  /** Shows the events that were logged while this terminal was not following the Session. */
  catchUp(): Promise<void>;
}

export interface ExtensionContext {
  readonly commands: ExtensionCommand[];
  /** Reloads the MCP servers' prompts, and prints any extension warnings that have not been shown yet. */
  refresh(): Promise<void>;
}

export interface ClientContext {
  readonly qi: Connection;
  /** Qi's home, and the environment and flags that `qi` was started with. */
  readonly launch: LaunchContext;
  /** The Session's settings and extensions, merged from flags, config files and the user's choices. */
  readonly setup: SessionSetup;
  readonly ui: Ui;
  readonly session: SessionContext;
  readonly extensionCommands: ExtensionContext;
  /** The model, mode and sandbox that the next Run would have. */
  readonly model: ModelSelection | undefined;
  readonly mode: (typeof MODES)[number];
  readonly sandbox: (typeof SANDBOXES)[number];
  readonly sandboxState: SandboxState;
  /**
   * The serialised repository config files that the user was last asked to trust. After declining, the user is not
   * asked again until the files change or this is cleared.
   */
  lastTrustPromptContent: string;

  readonly language: Language;
  /** Looks up a message by id, in the user's language. */
  readonly say: Translate;
  /** Like `say`, but capitalised. It turns a command's help text into the title of its form. */
  sayAsTitle(...phrase: Phrase): string;
  /** Runs `work` and prints any error that it throws, so that the client keeps running. */
  runAndShowErrors(work: () => unknown): Promise<void>;

  /** Opens the providers under the current settings. `changes` override those for this call only. */
  openProviders(changes?: Partial<Settings>): Promise<Providers>;
  /** Reloads the config files. If one is invalid, the last valid settings stay in effect. */
  reload(): Promise<void>;
  /** Waits until it is known whether the chosen sandbox works, and says why if it does not. */
  checkSandbox(): Promise<void>;
  /** Recomputes what the status line shows. Returns the problem if no model is usable. */
  refreshStatus(): Promise<ModelProblem | undefined>;
  /** Call this after changing the settings. It applies them to the live Run immediately. */
  applySettings(what?: SettingsChange): Promise<void>;
  setMode(mode: (typeof MODES)[number]): Promise<void>;
  /** Shows a stored Session, or with no id a new one. */
  openSession(id?: string): Promise<void>;
  /** Quits the terminal client. */
  quit(): void;
}
