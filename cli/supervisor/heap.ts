// A service's heap. Left alone, V8 lets it grow to several times what is alive in it, and seldom gives that back.

const FLAGS = "--semi-space-growth-factor=1 --heap-growing-percent=50";
const DEFAULT_FLAGS = "--semi-space-growth-factor=2 --heap-growing-percent=0";
/** V8 ignores a code cache that was made under other flags. By now Node's own modules are loaded. */
const START_MS = 500;
const LOOK_EVERY_MS = 15_000;
/** Between two looks, a service that works for less than this is at rest. */
const RESTING_MS = 15;
/** Of work, since the last collection. */
const WORTH_COLLECTING_MS = 500;

let flagged = false;

function setFlags(on: boolean): void {
  flagged = on;
  require("node:v8").setFlagsFromString(on ? FLAGS : DEFAULT_FLAGS);
}

/** For a bundle that is loaded later, so that it too runs from its code cache. */
export function withDefaultFlags<T>(load: () => T): T {
  if (!flagged) return load();
  setFlags(false);
  try {
    return load();
  } finally {
    setFlags(true);
  }
}

export function keepHeapSmall(): void {
  setTimeout(() => setFlags(true), START_MS).unref();
  let [looked, collected] = [0, 0];
  setInterval(() => {
    const { active } = require("node:perf_hooks").performance.eventLoopUtilization();
    if (active - looked < RESTING_MS && active - collected > WORTH_COLLECTING_MS && process.features.inspector) {
      collected = active;
      collect();
    }
    looked = active;
  }, LOOK_EVERY_MS).unref();
}

/** The inspector's is the one collection that also shrinks the heap. This session is in-process, and opens no port. */
function collect(): void {
  const session: import("node:inspector").Session = new (require("node:inspector").Session)();
  session.connect();
  session.post("HeapProfiler.collectGarbage", () => setImmediate(() => session.disconnect()));
}
