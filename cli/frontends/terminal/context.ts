// What the terminal client's commands and forms can use of it. They import this, and never the client itself.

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
  /** The person has set none up yet, which is no mistake. */
  isFirstUse: boolean;
}

/** A slash command that a template, a skill or an MCP server adds. */
export interface ExtensionCommand {
  name: string;
  description: string;
  takes?: string;
}

/** Work in the Session, from the moment that it is asked for until it has ended. */
export interface LiveWork {
  readonly sinceMs: number;
  readonly cancel: AbortController;
  readonly canCancel: boolean;
}

/** The Session that is on show. */
export interface SessionContext {
  readonly id: string;
  readonly timeline: Timeline;
  /** The kernel has it. */
  readonly isStored: boolean;
  /** This terminal has started a Run in it. */
  readonly hasStartedRun: boolean;
  /** The path of its open worktree, or an empty text. */
  readonly worktree: string;
  readonly live: LiveWork | undefined;
  /** It is aborted when new work starts, which makes a form about the last Run stale. */
  readonly followUpSignal: AbortSignal;
  readonly tasks: { recount(): void };
  /** Starts a Run. `message` goes back to the person if no Run comes of it. */
  start(request: RunRequest, message?: Message): void;
  /** Starts a Run with the message, or steers the live one. */
  send(message: Message): Promise<void>;
  /** Sends the message once no Run is live. */
  enqueue(message: Message): Promise<void>;
  /** Runs an undo, a redo, a rewind or the end of a worktree. One that has begun goes on to its end. */
  undo(order: UndoRequest, onDone: (outcome: UndoOutcome) => void): void;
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
  /** Returns a command's line of help as the title of its form. */
  heading(...phrase: Phrase): string;
  /** Shows whatever goes wrong in the work, so that the client goes on. */
  showingErrors(work: () => unknown): Promise<void>;

  /** `changes` are settings to try, which are not kept. */
  providers(changes?: Partial<Settings>): Promise<Providers>;
  /** Reads the files again. A mistake in one leaves the last good settings in force. */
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
