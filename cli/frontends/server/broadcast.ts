import { EventEmitter, once } from "node:events";

/** Gives each reader what is sent from its start on. A slow one costs no more than `room`, and then misses things. */
export class Broadcast<T> {
  readonly #readers = new Set<{ waiting: T[]; weight: number; missed: boolean }>();
  readonly #bell = new EventEmitter().setMaxListeners(0);
  readonly #room: number;
  #ended = false;

  constructor(room: number) {
    this.#room = room;
  }

  get read(): boolean {
    return this.#readers.size > 0;
  }

  send(item: T, weight = 1): void {
    for (const reader of this.#readers) {
      if (reader.weight > this.#room) Object.assign(reader, { waiting: [], weight: 0, missed: true });
      reader.waiting.push(item);
      reader.weight += weight;
    }
    this.#bell.emit("news");
  }

  end(): void {
    this.#ended = true;
    this.#bell.emit("news");
  }

  /** The first batch is empty, and comes as soon as the reader is in place. */
  async *batches(over: AbortSignal): AsyncGenerator<{ waiting: T[]; missed: boolean }> {
    const reader = { waiting: [] as T[], weight: 0, missed: false };
    this.#readers.add(reader);
    try {
      while (!this.#ended) {
        const batch = { ...reader };
        Object.assign(reader, { waiting: [], weight: 0, missed: false });
        yield batch;
        over.throwIfAborted();
        if (reader.waiting.length === 0 && !this.#ended) await once(this.#bell, "news", { signal: over });
      }
    } finally {
      this.#readers.delete(reader);
    }
  }
}
