/**
 * Runs the jobs that have the same key one at a time, in order. Jobs with different keys do not wait for each other.
 */
export class KeyedQueue {
  readonly #last = new Map<string, Promise<unknown>>();

  run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const previous = this.#last.get(key) ?? Promise.resolve();
    const result = previous.then(job, job);
    this.#last.set(key, result);
    return result.finally(() => {
      if (this.#last.get(key) === result) this.#last.delete(key);
    });
  }
}
