// Reading from qi web. The token is kept for this origin alone, where a cookie would go to every port.

import { createParser } from "eventsource-parser";
import { useEffect, useState } from "react";
import type { Problem } from "../../../../proto/gen/qi/v1/types.ts";

const RETRY_MS = 1000;
const prefetched = new Map<string, Promise<unknown>>();

export class Unauthorized extends Error {}

/** A service refused a request. The page puts the problem into its own language. */
export class ServiceProblem extends Error {
  readonly problem: Problem;

  constructor({ message, problem }: { message: string; problem: Problem }) {
    super(message);
    this.problem = problem;
  }
}

/** It is taken out of the address, so that a link can be shared or bookmarked without it. */
export function takeToken(): void {
  const [, token] = /^#token=([!-~]+)$/.exec(location.hash) ?? [];
  if (!token) return;
  localStorage.setItem("token", token);
  location.replace("#/");
}

export async function request(path: string, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(path, { signal, headers: { authorization: `Bearer ${localStorage.getItem("token")}` } });
  if (response.ok) return response;
  const { data, cause } = await response.json();
  if (response.status === 401) throw new Unauthorized(data.message);
  throw cause ? new ServiceProblem(cause) : new Error(data.message);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  const answer = prefetched.get(path) as Promise<T> | undefined;
  prefetched.delete(path);
  return answer ?? (await request(path, signal)).json();
}

/** Asks now for what the next `get` of that path will want. */
export function prefetch<T>(path: string): Promise<T> {
  const answer = get<T>(path);
  prefetched.set(path, answer);
  answer.catch(() => prefetched.delete(path));
  return answer;
}

/** What it had stays while a new `version` of the same path is fetched. */
export function useData<T>(path: string, version: unknown = 0): { data?: T; error?: Error } {
  const [got, setGot] = useState<{ path: string; data?: T; error?: Error }>();
  useEffect(() => {
    const over = new AbortController();
    get<T>(path, over.signal).then(
      (data) => setGot({ path, data }),
      (error: Error) => over.signal.aborted || setGot({ path, error }),
    );
    return (): void => over.abort(version);
  }, [path, version]);
  return got?.path === path ? got : {};
}

/** Opens a stream again whenever it ends, until `signal`. A hidden tab waits, as a browser has few connections to one server. */
export async function listen(
  path: () => string,
  onData: (batch: Record<string, unknown>[]) => void,
  signal: AbortSignal,
  onOpen?: (open: boolean) => void,
): Promise<void> {
  while (!signal.aborted) {
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      if (!document.hidden) await read(await request(path(), AbortSignal.any([signal, hidden.signal])), onData, onOpen);
    } catch {
      if (!signal.aborted && !hidden.signal.aborted) onOpen?.(false);
    }
    hidden.abort();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function read(
  { body }: Response,
  onData: (batch: Record<string, unknown>[]) => void,
  onOpen?: (open: boolean) => void,
): Promise<void> {
  const batch: Record<string, unknown>[] = [];
  const parser = createParser({ onEvent: ({ data }) => batch.push(JSON.parse(data)) });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  onOpen?.(true);
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    parser.feed(chunk.value);
    if (batch.length > 0) onData(batch.splice(0));
  }
}
