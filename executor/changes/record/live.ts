// The recording of one Session in one workspace: which stretch it goes to, and by which recorders.
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { hasLog, replay } from "../change-set.ts";
import { labelOf } from "../label.ts";
import { removeMarker, writeMarker } from "../store/markers.ts";
import { Recording } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { ScanRecorder } from "./scan.ts";
import { ScanIndex, scanIndexIdOf } from "./scan-index.ts";
import { WriteRecorder } from "./writes.ts";

export class LiveRecording {
  workspace: Workspace;
  readonly recorder: WriteRecorder;
  #recording: Recording;
  #scan: ScanRecorder | undefined;
  /** A command runs that only the scan records. */
  #isScanning = false;
  readonly #progress: (text?: string) => void;

  constructor(workspace: Workspace, progress: (text?: string) => void) {
    this.workspace = workspace;
    this.#progress = progress;
    const { id } = labelOf(workspace.scope);
    const unfinished = hasLog(workspace, id) ? replay(workspace, id).unfinished : [];
    this.#recording = this.#open();
    this.recorder = new WriteRecorder(workspace, this.#recording);
    this.recorder.adopt(unfinished);
    this.recorder.settle(false);
  }

  /** Ends the recording that an executor was making when it died. */
  static recover(workspace: Workspace): void {
    const { id } = labelOf(workspace.scope);
    const lines = hasLog(workspace, id) ? replay(workspace, id).lines : [];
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

  /** Sends what happens from here on to another stretch's recording. */
  switchTo(workspace: Workspace): void {
    const earlier = this.#recording;
    if (this.#isScanning) this.#scan?.settle(true);
    this.workspace = workspace;
    this.#recording = this.#open();
    this.#scan?.use(workspace, this.#recording);
    this.#noteScanning();
    try {
      this.recorder.use(workspace, this.#recording);
    } finally {
      this.#finish(earlier);
    }
  }

  /** For a command without the barrier. Throws an error that says why, if the originals cannot be kept. */
  beginScan(): void {
    if (!this.#scan) this.#startScanning();
    this.#scan?.prepare(this.#isScanning);
    this.#isScanning = true;
    this.#noteScanning();
  }

  /** The two say whether a task or a server may go on writing, behind the barrier or without it. */
  settle(background: { barrier: boolean; scan: boolean }): void {
    this.recorder.settle(background.barrier);
    if (!this.#isScanning) return;
    this.#scan?.settle(background.scan);
    this.#isScanning = background.scan;
    this.#noteScanning();
  }

  close(): void {
    this.settle({ barrier: false, scan: false });
    this.recorder.close();
    this.#finish(this.#recording);
    this.#scan?.close();
  }

  #startScanning(length?: number): void {
    this.#mark(scanIndexIdOf(this.workspace));
    const listener = { explains: this.recorder.explains.bind(this.recorder), progress: this.#progress };
    this.#scan = new ScanRecorder(this.workspace, this.#recording, new ScanIndex(this.workspace, length), listener);
  }

  #noteScanning(): void {
    if (this.#scan) this.#recording.append([{ scanning: this.#isScanning ? this.#scan.index.length : null }]);
  }

  #open(): Recording {
    this.#mark(this.#scan?.index.recording.id);
    return new Recording(this.workspace, labelOf(this.scope));
  }

  #finish(recording: Recording): void {
    recording.close();
    removeMarker(this.workspace.store.directory, recording.id);
  }

  #mark(scanIndex: string | undefined): void {
    writeMarker(this.workspace.store.directory, { recording: labelOf(this.scope).id, scope: this.scope, scanIndex });
  }
}
