// Reading from qi web. The token is kept for this origin alone, where a cookie would go to every port.
import { createParser } from "eventsource-parser";
import { useEffect, useState } from "react";

const RETRY_MS = 1000;
const foreseen = new Map<string, Promise<unknown>>();

export class Unauthorized extends Error {}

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
  throw new (response.status === 401 ? Unauthorized : Error)((await response.json()).data.message);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  const answer = foreseen.get(path) as Promise<T> | undefined;
  foreseen.delete(path);
  return answer ?? (await request(path, signal)).json();
}

/** Asks now for what the next `get` of that path will want. */
export function foresee<T>(path: string): Promise<T> {
  const answer = get<T>(path);
  foreseen.set(path, answer);
  answer.catch(() => foreseen.delete(path));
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
