// The parts of the terminal client that its commands and forms can use. They import these interfaces and not the
// client itself, which would be an import cycle.

import type { Connection } from "../../client/client.ts";
import type { RunRequest } from "../../client/drive.ts";
import type { Language } from "../../client/problem-words/index.ts";
import type { Choice, Providers } from "../../client/provider.ts";
import type { SessionSetup } from "../../client/session-setup.ts";
import type { UndoOutcome, UndoRequest } from "../../client/undo.ts";
import type { MODES, SANDBOXES } from "../../settings/choices.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { Settings } from "../../settings/settings.ts";
import type { Timeline } from "../../view/timeline.ts";
import type { Phrase, Say } from "../../view/words/index.ts";
import type { Message, Ui } from "./ui.ts";

/** Which of a live Run's settings has changed. */
export type SettingsChange = "mode" | "model" | "grants";

/** Why no model can be called. */
export interface ModelProblem {
  /** It is in the person's language. */
  text: string;
  /** The person has not set up any model yet, so they are asked to log in and are not warned. */
  isFirstUse: boolean;
}

/** A slash command that a template, a skill or an MCP server adds. */
export interface ExtensionCommand {
  name: string;
  description: string;
  /** The arguments that it takes, as /help shows them. */
  takes?: string;
}

/** Work in the Session, from the moment that it is asked for until it has ended. */
export interface LiveWork {
  readonly sinceMs: number;
  readonly cancel: AbortController;
  readonly canCancel: boolean;
}

/** The Session that the terminal shows. */
export interface SessionContext {
  readonly id: string;
  readonly timeline: Timeline;
  /** The kernel has stored events for it. A new Session is not stored until its first Run. */
  readonly isStored: boolean;
  /** This terminal has started a Run in it. */
  readonly hasStartedRun: boolean;
  /** The path of its open worktree, or an empty string. */
  readonly worktree: string;
  readonly live: LiveWork | undefined;
  /** It is aborted when new work starts, which makes a form about the last Run stale. */
  readonly followUpSignal: AbortSignal;
  readonly tasks: { recount(): void };
  /** Starts a Run. If none starts, `message` goes back to the draft. */
  start(request: RunRequest, message?: Message): void;
  /** Starts a Run with the message, or steers the live one. */
  send(message: Message): Promise<void>;
  /** Sends the message once no Run is live. */
  enqueue(message: Message): Promise<void>;
  /** Runs an undo, a redo, a rewind or the end of a worktree. One that has begun goes on to its end. */
  undo(request: UndoRequest, onDone: (outcome: UndoOutcome) => void): void;
  cancel(): void;
  /** Shows what was recorded while no Run of this terminal's was live. */
  catchUp(): Promise<void>;
}

export interface ExtensionContext {
  readonly commands: ExtensionCommand[];
  /** Reads the MCP servers' prompts again, and gives each new warning about extensions once. */
  refresh(): Promise<void>;
}

export interface ClientContext {
  readonly qi: Connection;
  readonly launch: LaunchContext;
  readonly setup: SessionSetup;
  readonly ui: Ui;
  readonly session: SessionContext;
  readonly extensionCommands: ExtensionContext;
  /** The model, mode and sandbox that the next Run would have. */
  readonly model: Choice | undefined;
  readonly mode: (typeof MODES)[number];
  readonly sandbox: (typeof SANDBOXES)[number];
  /** The content of the repository's declarations that the person last declined to trust. */
  declinedTrust: string;

  readonly language: Language;
  readonly say: Say;
  /** Like `say`, with a capital first letter. It makes a command's line of help into the title of its form. */
  sayAsTitle(...phrase: Phrase): string;
  /** Runs the work and prints any error that it throws, so that the client goes on. */
  runAndShowErrors(work: () => unknown): Promise<void>;

  /** Opens the providers under the current settings. `changes` override those for this call only. */
  openProviders(changes?: Partial<Settings>): Promise<Providers>;
  /** Reads the settings files again. A mistake in one leaves the last good settings in force. */
  reload(): Promise<void>;
  /** Works out what the status line shows. Returns why no model can be called, if none can. */
  refreshStatus(): Promise<ModelProblem | undefined>;
  /** Call this after a change of settings. A live Run gets them at once. */
  applySettings(what?: SettingsChange): Promise<void>;
  setMode(mode: (typeof MODES)[number]): Promise<void>;
  /** Shows a stored Session, or with no id a new one. */
  openSession(id?: string): Promise<void>;
  leave(): void;
}
