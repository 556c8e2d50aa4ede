/** Work under one name is done one piece at a time, in order. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  take<T>(name: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.#last.get(name) ?? Promise.resolve()).then(work, work);
    this.#last.set(name, turn);
    return turn.finally(() => this.#last.get(name) === turn && this.#last.delete(name));
  }
}
