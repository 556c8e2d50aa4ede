// Calls that are made at every Step go over streams that stay open, which costs a fraction of a unary call. An exchange
// is one request with its responses. A stream carries one exchange at a time, as a kept-alive HTTP connection does.
import { PassThrough } from "node:stream";
import { ClientError, type CompatServiceDefinition, Status, type TsProtoServiceDefinition } from "nice-grpc";

/** A client's method for a call that streams in both directions. */
export type StreamingMethod<Request, Response> = (
  requests: AsyncIterable<Request>,
  options: { signal: AbortSignal },
) => AsyncIterable<Response>;

/** Resolves with the last response. `takeInterim` sees each response first, and returns true if more will follow. */
export type Exchange<Request, Response> = (
  request: Request,
  signal?: AbortSignal,
  takeInterim?: (response: Response) => boolean,
) => Promise<Response>;

const MAX_IDLE_STREAMS = 16;

export class ExchangeStream<Request, Response> {
  isOpen = true;
  readonly #requests = new PassThrough({ objectMode: true });
  readonly #abortController = new AbortController();
  readonly #responses: AsyncIterator<Response>;
  #nextResponse: Promise<Response>;

  constructor(method: StreamingMethod<Request, Response>) {
    this.#responses = method(this.#requests, { signal: this.#abortController.signal })[Symbol.asyncIterator]();
    this.#nextResponse = this.#readResponse();
  }

  /** Sends a request without waiting for a response. */
  send(request: Request): void {
    if (this.isOpen) this.#requests.write(request);
  }

  /** An error or an abort closes the stream, and the other side sees that. */
  readonly exchange: Exchange<Request, Response> = async (request, signal, takeInterim): Promise<Response> => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", this.close);
    try {
      this.send(request);
      for (;;) {
        const response = await this.#nextResponse;
        this.#nextResponse = this.#readResponse();
        if (!takeInterim?.(response)) return response;
      }
    } finally {
      signal?.removeEventListener("abort", this.close);
    }
  };

  readonly close = (): void => {
    this.isOpen = false;
    this.#abortController.abort();
    this.#requests.end();
  };

  /** A read is always pending, so a stream whose peer has died is known to be closed before it is used. */
  #readResponse(): Promise<Response> {
    const next = this.#responses.next().then((result) => {
      if (result.done) throw new ClientError("", Status.UNAVAILABLE, "The stream was closed.");
      return result.value;
    });
    next.catch(this.close);
    return next;
  }
}

/** Makes each exchange on a free stream, opening one if there is none. */
export function poolStreams<Request, Response>(
  method: StreamingMethod<Request, Response>,
): Exchange<Request, Response> {
  let idle: ExchangeStream<Request, Response>[] = [];
  return async (request, signal, takeInterim): Promise<Response> => {
    signal?.throwIfAborted();
    idle = idle.filter(({ isOpen }) => isOpen);
    const stream = idle.pop() ?? new ExchangeStream(method);
    const response = await stream.exchange(request, signal, takeInterim);
    if (idle.length < MAX_IDLE_STREAMS) idle.push(stream);
    else stream.close();
    return response;
  };
}

/**
 * Returns the definition of a service whose open streams carry messages as they are given. nice-grpc would first copy
 * each message with `fromPartial`, to fill in the fields that are left out. So a sender must leave out none.
 */
export function withWholeMessages<Service extends CompatServiceDefinition>(definition: Service): Service {
  const methods: Record<string, object> = {};
  for (const [name, method] of Object.entries((definition as TsProtoServiceDefinition).methods)) {
    const requestType = { ...method.requestType, fromPartial: undefined };
    const responseType = { ...method.responseType, fromPartial: undefined };
    methods[name] = method.requestStream ? { ...method, requestType, responseType } : method;
  }
  return { ...definition, methods };
}

/** Makes the serving side of such a stream, which gives one response to each request. */
export function answerEach<Request, Response>(
  answer: (request: Request) => Response | Promise<Response>,
): (requests: AsyncIterable<Request>) => AsyncGenerator<Response> {
  return async function* (requests): AsyncGenerator<Response> {
    for await (const request of requests) yield answer(request);
  };
}
