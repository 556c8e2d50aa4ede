// The recording of one Session in one workspace: which stretch it goes to, and by which recorders.
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { hasLog, replay } from "../change-set.ts";
import { labelOf } from "../label.ts";
import { type Marker, removeMarker, writeMarker } from "../store/markers.ts";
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
  readonly #progress: (text: string) => void;

  constructor(workspace: Workspace, progress: (text: string) => void) {
    this.workspace = workspace;
    this.#progress = progress;
    const unfinished = hasLog(workspace, labelOf(workspace.scope).id)
      ? replay(workspace, labelOf(workspace.scope).id).unfinished
      : [];
    this.#recording = this.#open();
    this.recorder = new WriteRecorder(workspace, this.#recording);
    this.recorder.adopt(unfinished);
    this.recorder.settle(false);
  }

  /** Ends the recording that an executor was making when it died. */
  static recover(workspace: Workspace, { scan }: Marker): void {
    const index = scan?.length === undefined ? undefined : new ScanIndex(workspace, scan.length);
    const live = new LiveRecording(workspace, () => {});
    if (index) live.#startScanning(index).settle(false);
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
    try {
      this.recorder.use(workspace, this.#recording);
    } finally {
      this.#finish(earlier);
    }
  }

  /** For a command without the barrier. Throws an error that says why, if the originals cannot be kept. */
  beginScan(): void {
    if (!this.#scan) {
      this.#mark({ index: scanIndexIdOf(this.workspace) });
      this.#startScanning(new ScanIndex(this.workspace));
    }
    this.#scan?.prepare(this.#isScanning);
    this.#isScanning = true;
    this.#markScan();
  }

  /** The two say whether a task or a server may go on writing, behind the barrier or without it. */
  settle(background: { barrier: boolean; scan: boolean }): void {
    this.recorder.settle(background.barrier);
    if (!this.#isScanning) return;
    this.#scan?.settle(background.scan);
    this.#isScanning = background.scan;
    this.#markScan();
  }

  close(): void {
    this.settle({ barrier: false, scan: false });
    this.recorder.close();
    this.#finish(this.#recording);
    this.#scan?.close();
  }

  #startScanning(index: ScanIndex): ScanRecorder {
    const explains = this.recorder.explains.bind(this.recorder);
    this.#scan = new ScanRecorder(this.workspace, this.#recording, index, { explains, progress: this.#progress });
    return this.#scan;
  }

  #open(): Recording {
    this.#markScan();
    return new Recording(this.workspace, labelOf(this.scope));
  }

  #finish(recording: Recording): void {
    recording.close();
    removeMarker(this.workspace.store.directory, recording.id);
  }

  #markScan(): void {
    const index = this.#scan?.index;
    this.#mark(index && { index: index.recording.id, length: this.#isScanning ? index.length : undefined });
  }

  #mark(scan: Marker["scan"]): void {
    writeMarker(this.workspace.store.directory, { recording: labelOf(this.scope).id, scope: this.scope, scan });
  }
}
