/**
 * Runs the calls that have the same key one at a time, in order. Calls with different keys do not wait for each other.
 */
export class KeyedQueue {
  readonly #last = new Map<string, Promise<unknown>>();

  run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const previous = this.#last.get(key) ?? Promise.resolve();
    const result = previous.then(work, work);
    this.#last.set(key, result);
    return result.finally(() => {
      if (this.#last.get(key) === result) this.#last.delete(key);
    });
  }
}
