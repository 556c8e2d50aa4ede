// Calls that are made at every Step go over streams that stay open, which costs a fraction of a
// unary call. A line carries one exchange at a time, as a kept-alive HTTP connection does.
import { PassThrough } from "node:stream";
import { ClientError, type CompatServiceDefinition, Status, type TsProtoServiceDefinition } from "nice-grpc";

export type Dialer<Request, Response> = (
  requests: AsyncIterable<Request>,
  options: { signal: AbortSignal },
) => AsyncIterable<Response>;

/** `interim` takes a response that is not the last of its exchange, and says whether it did. */
export type Exchange<Request, Response> = (
  request: Request,
  signal?: AbortSignal,
  interim?: (response: Response) => boolean,
) => Promise<Response>;

const MAX_IDLE_LINES = 16;

export class ExchangeStream<Request, Response> {
  open = true;
  readonly #requests = new PassThrough({ objectMode: true });
  readonly #closer = new AbortController();
  readonly #responses: AsyncIterator<Response>;
  #next: Promise<Response>;

  constructor(dial: Dialer<Request, Response>) {
    this.#responses = dial(this.#requests, { signal: this.#closer.signal })[Symbol.asyncIterator]();
    this.#next = this.#listen();
  }

  /** For a request that has no response. */
  send(request: Request): void {
    if (this.open) this.#requests.write(request);
  }

  /** An error or an abort closes the line, and the other side sees that. */
  readonly exchange: Exchange<Request, Response> = async (request, signal, interim): Promise<Response> => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", this.close);
    try {
      this.send(request);
      for (;;) {
        const response = await this.#next;
        this.#next = this.#listen();
        if (!interim?.(response)) return response;
      }
    } finally {
      signal?.removeEventListener("abort", this.close);
    }
  };

  readonly close = (): void => {
    this.open = false;
    this.#closer.abort();
    this.#requests.end();
  };

  /** A read is always pending, so a line whose peer has died is known to be closed before it is used. */
  #listen(): Promise<Response> {
    const next = this.#responses.next().then((result) => {
      if (result.done) throw new ClientError("", Status.UNAVAILABLE, "The stream was closed.");
      return result.value;
    });
    next.catch(this.close);
    return next;
  }
}

/** Makes each exchange on a free line, opening one if there is none. */
export function poolStreams<Request, Response>(dial: Dialer<Request, Response>): Exchange<Request, Response> {
  let idle: ExchangeStream<Request, Response>[] = [];
  return async (request, signal, interim): Promise<Response> => {
    signal?.throwIfAborted();
    idle = idle.filter(({ open }) => open);
    const line = idle.pop() ?? new ExchangeStream(dial);
    const response = await line.exchange(request, signal, interim);
    if (idle.length < MAX_IDLE_LINES) idle.push(line);
    else line.close();
    return response;
  };
}

/**
 * A service whose lines carry messages as they are given. nice-grpc would first copy each, to fill in
 * the fields that are left out, so a line's sender must leave out none.
 */
export function withWholeMessages<Service extends CompatServiceDefinition>(definition: Service): Service {
  const whole = (type: object): object => ({ ...type, fromPartial: undefined });
  const methods = Object.entries((definition as TsProtoServiceDefinition).methods).map(([name, method]) => [
    name,
    method.requestStream
      ? { ...method, requestType: whole(method.requestType), responseType: whole(method.responseType) }
      : method,
  ]);
  return { ...definition, methods: Object.fromEntries(methods) };
}

/** The serving side of a line: one response to each request. */
export function answerEach<Request, Response>(
  answer: (request: Request) => Response | Promise<Response>,
): (requests: AsyncIterable<Request>) => AsyncGenerator<Response> {
  return async function* (requests): AsyncGenerator<Response> {
    for await (const request of requests) yield answer(request);
  };
}
