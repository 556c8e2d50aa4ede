// The open recording of one Session in one workspace. It tracks which Run segment the changes belong to, and drives the
// two recorders (see recorder.ts). A marker file exists while it is open, for crash recovery.
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { hasLog, readRecording } from "../change-set.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { removeMarker, writeMarker } from "../store/live-markers.ts";
import { Recording } from "../store/recording.ts";
import { Standings } from "../store/standings.ts";
import { headCommitOf, type Workspace } from "../workspace.ts";
import { ScanIndex, scanIndexIdOf } from "./scan-index.ts";
import { ScanRecorder } from "./scan-recorder.ts";
import { WriteRecorder } from "./write-recorder.ts";

/**
 * Whether a background task or an MCP server may still be writing: behind the write barrier, or in a sandbox whose
 * changes only a scan of the workspace finds.
 */
export interface BackgroundWriters {
  barrier: boolean;
  scan: boolean;
}

export class LiveRecording {
  workspace: Workspace;
  readonly recorder: WriteRecorder;
  #recording: Recording;
  #scan: ScanRecorder | undefined;
  /** True while a command is running without the write barrier, so that only a scan finds its changes. */
  #isScanning = false;
  #hasEdits = false;
  /** The offset in the recording's log at which the changes of the effect under way begin. */
  #effectStart = 0;
  readonly #progress: (text?: string) => void;

  constructor(workspace: Workspace, progress: (text?: string) => void) {
    this.workspace = workspace;
    this.#progress = progress;
    const { id } = recordingIdentityOf(workspace.scope);
    const unfinished = hasLog(workspace, id) ? readRecording(workspace, id).unfinished : [];
    this.#recording = this.#openRecording();
    this.recorder = new WriteRecorder(workspace, this.#recording);
    this.recorder.adopt(unfinished);
    this.recorder.settle(false);
    this.#effectStart = this.#recording.logLength;
  }

  /** Finalises a recording that was open when its executor crashed. */
  static recover(workspace: Workspace): void {
    const { id } = recordingIdentityOf(workspace.scope);
    const lines = hasLog(workspace, id) ? readRecording(workspace, id).lines : [];
    const length = lines.findLast(({ scanning }) => scanning !== undefined)?.scanning;
    const live = new LiveRecording(workspace, () => {});
    if (length) {
      live.#startScanning(length);
      live.#isScanning = true;
    }
    live.close();
  }

  get scope(): Scope {
    return this.workspace.scope;
  }

  /** Closes the current recording, and continues in that of another segment. */
  switchTo(workspace: Workspace): void {
    const earlier = this.#recording;
    if (this.#isScanning) this.#scan?.settle(true);
    this.workspace = workspace;
    this.#recording = this.#openRecording();
    this.#scan?.use(workspace, this.#recording);
    this.#noteScanning();
    try {
      this.recorder.use(workspace, this.#recording);
      this.#effectStart = this.#recording.logLength;
    } finally {
      this.#closeRecording(earlier);
    }
  }

  /** Backs up all files before a command runs without the write barrier. Throws with the reason if that fails. */
  beginScan(): void {
    if (!this.#scan) this.#startScanning();
    this.#scan?.prepare(this.#isScanning);
    this.#isScanning = true;
    this.#noteScanning();
  }

  /** Says which paths or globs the effect under way edits by hand. */
  noteEdits(edits: string[]): void {
    this.#recording.append([{ edits }]);
    this.#hasEdits = true;
  }

  /** Flushes all changes so far, and ends the effect under way. */
  settle(background: BackgroundWriters): void {
    this.#flush(background);
    this.#effectStart = this.#recording.logLength;
  }

  /** Flushes and returns the changes of the effect under way, whose command has ended. */
  readEffect(background: BackgroundWriters): ReturnType<typeof readRecording> {
    this.#flush(background);
    return readRecording(this.workspace, this.#recording.id, this.#effectStart);
  }

  close(): void {
    this.settle({ barrier: false, scan: false });
    this.recorder.close();
    // If HEAD moves from here on, the user has moved it.
    new Standings(this.workspace.store).setHead(this.scope.workspace, headCommitOf(this.workspace));
    this.#closeRecording(this.#recording);
    this.#scan?.close();
  }

  /** `background` says whether a task or a server may still be writing, for each recorder. */
  #flush(background: BackgroundWriters): void {
    this.recorder.settle(background.barrier);
    if (this.#isScanning) {
      this.#scan?.settle(background.scan);
      this.#isScanning = background.scan;
      this.#noteScanning();
    }
    if (this.#hasEdits) this.#recording.append([{ edits: [] }]);
    this.#hasEdits = false;
  }

  #startScanning(length?: number): void {
    this.#writeMarker(scanIndexIdOf(this.workspace));
    const listener = { hasRecorded: this.recorder.hasRecorded.bind(this.recorder), progress: this.#progress };
    this.#scan = new ScanRecorder(this.workspace, this.#recording, new ScanIndex(this.workspace, length), listener);
  }

  /**
   * Logs whether a scanned command is running. Recovery needs the length of the ScanIndex's log to know the state
   * before that command.
   */
  #noteScanning(): void {
    if (this.#scan) this.#recording.append([{ scanning: this.#isScanning ? this.#scan.index.length : null }]);
  }

  #openRecording(): Recording {
    this.#writeMarker(this.#scan?.index.recording.id);
    return new Recording(this.workspace, recordingIdentityOf(this.scope));
  }

  #closeRecording(recording: Recording): void {
    recording.close();
    removeMarker(this.workspace.store.directory, recording.id);
  }

  #writeMarker(scanIndex: string | undefined): void {
    writeMarker(this.workspace.store.directory, {
      recording: recordingIdentityOf(this.scope).id,
      scope: this.scope,
      scanIndex,
    });
  }
}
