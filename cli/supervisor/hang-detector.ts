// Decides whether a process that does not answer is hung, or only slow. It counts probes and processor time and reads
// no clock, so time in which the whole machine was suspended counts for nothing.
import { overridable } from "../../proto/sys/failpoints.ts";
import type { ProcessSample } from "./process-sample.ts";

export const PROBE_INTERVAL_MS: number = overridable("probe interval", 2000);

/** How much a process may do between two answers. Reaching any one limit makes it hung. */
export interface HangLimits {
  /** Probes at which a signal or a debugger had stopped it. */
  stoppedProbes: number;
  /** Probes at which it was asleep, and had used no processor time since the probe before. */
  blockedProbes: number;
  /** Processor time. A starved process uses it slowly, so it is given that much longer. */
  cpuMs: number;
  /** Probes of any kind. This ends a wait for a disk that never answers. */
  missedProbes: number;
}

/** The processor time is several times what Qi's kernel needs to recover a live Run from millions of events. */
export const SERVICE_LIMITS: HangLimits = overridable("limits for a hung service", {
  stoppedProbes: 5,
  blockedProbes: 15,
  cpuMs: 300_000,
  missedProbes: 900,
});

/** The supervisor has no long computation. */
export const SUPERVISOR_LIMITS: HangLimits = { stoppedProbes: 3, blockedProbes: 8, cpuMs: 5000, missedProbes: 150 };

/** Follows one silence of a process. When the process answers, the caller drops the detector. */
export class HangDetector {
  missedProbes = 0;
  readonly #limits: HangLimits;
  #stoppedProbes = 0;
  #blockedProbes = 0;
  #cpuMs = 0;
  #lastSample: ProcessSample | undefined;

  constructor(limits: HangLimits) {
    this.#limits = limits;
  }

  /**
   * Returns why the process counts as hung, or undefined if it may still answer. A process that cannot be sampled
   * counts as blocked.
   */
  recordMissedProbe(sample: ProcessSample | undefined): string | undefined {
    const usedMs = sample && this.#lastSample ? sample.cpuMs - this.#lastSample.cpuMs : 0;
    this.#lastSample = sample;
    this.#cpuMs += usedMs;
    this.missedProbes += 1;
    if (sample?.state === "stopped") this.#stoppedProbes += 1;
    else if (sample?.state !== "active" && usedMs === 0) this.#blockedProbes += 1;

    if (this.#stoppedProbes >= this.#limits.stoppedProbes) return "it is stopped";
    if (this.#blockedProbes >= this.#limits.blockedProbes) return "it is blocked";
    if (this.#cpuMs >= this.#limits.cpuMs) return "it computes without end";
    if (this.missedProbes >= this.#limits.missedProbes) return "it has been silent for too long";
    return undefined;
  }
}
