import { EventEmitter, once } from "node:events";

interface Batch<T> {
  items: T[];
  /** The reader fell behind, and items before these were dropped. */
  missed: boolean;
}

interface Reader<T> extends Batch<T> {
  /** The total size of the items. */
  size: number;
}

/**
 * Fans items out to any number of readers. Each gets the items that are sent after it starts reading. If a slow
 * reader's backlog exceeds `capacity`, the backlog is dropped to bound memory use.
 */
export class Broadcast<T> {
  readonly #readers = new Set<Reader<T>>();
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  readonly #capacity: number;
  #hasEnded = false;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get hasReaders(): boolean {
    return this.#readers.size > 0;
  }

  send(item: T, size = 1): void {
    for (const reader of this.#readers) {
      if (reader.size > this.#capacity) {
        drainReader(reader);
        reader.missed = true;
      }
      reader.items.push(item);
      reader.size += size;
    }
    this.#emitter.emit("change");
  }

  end(): void {
    this.#hasEnded = true;
    this.#emitter.emit("change");
  }

  /** The first batch is always empty. It is yielded as soon as the reader is registered. */
  async *readBatches(signal: AbortSignal): AsyncGenerator<Batch<T>> {
    const reader: Reader<T> = { items: [], size: 0, missed: false };
    this.#readers.add(reader);
    try {
      while (!this.#hasEnded) {
        yield drainReader(reader);
        signal.throwIfAborted();
        if (reader.items.length === 0 && !this.#hasEnded) await once(this.#emitter, "change", { signal });
      }
    } finally {
      this.#readers.delete(reader);
    }
  }
}

/** Empties a reader's queue, and returns what it held. */
function drainReader<T>(reader: Reader<T>): Batch<T> {
  const { items, missed } = reader;
  reader.items = [];
  reader.size = 0;
  reader.missed = false;
  return { items, missed };
}
