// Keeps a service's heap small. Left alone, V8 lets it grow to several times what is alive in it, and seldom gives that
// back. Node's modules are required late here, so that they add nothing to the start-up of any process.

const SMALL_HEAP_FLAGS = "--semi-space-growth-factor=1 --heap-growing-percent=50";
const DEFAULT_FLAGS = "--semi-space-growth-factor=2 --heap-growing-percent=0";
/** V8 ignores a code cache that was made under other flags, so the flags wait until Node's own modules are loaded. */
const FLAGS_DELAY_MS = 500;
const CHECK_INTERVAL_MS = 15_000;
/** A service is idle if it has worked for less than this between two checks. */
const MAX_IDLE_WORK_MS = 15;
/** An idle service collects its garbage only if it has worked for this long since the last collection. */
const MIN_WORK_PER_COLLECTION_MS = 500;

let hasSmallHeapFlags = false;

function setSmallHeapFlags(isOn: boolean): void {
  hasSmallHeapFlags = isOn;
  require("node:v8").setFlagsFromString(isOn ? SMALL_HEAP_FLAGS : DEFAULT_FLAGS);
}

/** Loads a bundle under V8's default flags, so that one that is loaded late also runs from its code cache. */
export function withDefaultFlags<T>(load: () => T): T {
  if (!hasSmallHeapFlags) return load();
  setSmallHeapFlags(false);
  try {
    return load();
  } finally {
    setSmallHeapFlags(true);
  }
}

export function keepHeapSmall(): void {
  setTimeout(() => setSmallHeapFlags(true), FLAGS_DELAY_MS).unref();
  let workAtLastCheck = 0;
  let workAtLastCollection = 0;
  setInterval(() => {
    const workMs: number = require("node:perf_hooks").performance.eventLoopUtilization().active;
    const isIdle = workMs - workAtLastCheck < MAX_IDLE_WORK_MS;
    const hasGarbage = workMs - workAtLastCollection > MIN_WORK_PER_COLLECTION_MS;
    if (isIdle && hasGarbage && process.features.inspector) {
      workAtLastCollection = workMs;
      collectGarbage();
    }
    workAtLastCheck = workMs;
  }, CHECK_INTERVAL_MS).unref();
}

/** Only the inspector's collection also shrinks the heap. This session is in-process, and opens no port. */
function collectGarbage(): void {
  const session: import("node:inspector").Session = new (require("node:inspector").Session)();
  session.connect();
  session.post("HeapProfiler.collectGarbage", () => setImmediate(() => session.disconnect()));
}
