import { PassThrough } from "node:stream";
import type { ContextCheckpointed } from "../proto/gen/qi/v1/events.ts";
import type { ConverseResponse, Generate, Message, ModelGatewayClient } from "../proto/gen/qi/v1/gateway.ts";
import type { Preview } from "../proto/gen/qi/v1/types.ts";
import type { Session } from "./session.ts";

/** A request is sent once its messages pass this, so no prompt outgrows a gRPC message. */
const BATCH_CHARS = 1024 * 1024;

export type Answer = Exclude<NonNullable<ConverseResponse["news"]>, { $case: "preview" }>;

interface Line {
  requests: PassThrough;
  responses: AsyncIterator<ConverseResponse>;
  closer: AbortController;
  /** What the gateway already has. */
  checkpoint?: ContextCheckpointed;
  sent: number;
}

/** A Run's stream to the gateway. Each Step sends only what is new; a new stream starts from nothing. */
export class Conversation {
  readonly #gateway: ModelGatewayClient;
  readonly #session: Session;
  #line: Line | undefined;

  constructor(gateway: ModelGatewayClient, session: Session) {
    this.#gateway = gateway;
    this.#session = session;
  }

  async ask(generate: Generate, onPreview: (preview: Preview) => void, signal: AbortSignal): Promise<Answer> {
    signal.throwIfAborted();
    this.#line ??= this.#open();
    const line = this.#line;
    const hangUp = (): void => this.#close(line);
    signal.addEventListener("abort", hangUp);
    try {
      this.#send(line, generate);
      for (;;) {
        const next = await line.responses.next();
        if (next.done) throw new Error("The gateway closed the conversation.");
        const { news } = next.value;
        if (news?.$case === "preview") onPreview(news.value);
        else if (news) return news;
      }
    } catch (error) {
      hangUp();
      throw error;
    } finally {
      signal.removeEventListener("abort", hangUp);
    }
  }

  close(): void {
    if (this.#line) this.#close(this.#line);
  }

  #open(): Line {
    const requests = new PassThrough({ objectMode: true });
    const closer = new AbortController();
    const responses = this.#gateway.converse(requests, { signal: closer.signal })[Symbol.asyncIterator]();
    return { requests, responses, closer, sent: 0 };
  }

  #close(line: Line): void {
    if (this.#line === line) this.#line = undefined;
    line.closer.abort();
    line.requests.end();
  }

  #send(line: Line, generate: Generate): void {
    const { checkpoint, transcript } = this.#session;
    if (line.checkpoint !== checkpoint) {
      line.requests.write({ opening: checkpoint });
      line.checkpoint = checkpoint;
      line.sent = 0;
    }
    let messages: Message[] = [];
    let size = 0;
    for (const message of transcript.messages.slice(line.sent)) {
      if (size > BATCH_CHARS) {
        line.requests.write({ messages });
        [messages, size] = [[], 0];
      }
      messages.push(message);
      size += message.text.length + (message.reasoning?.text.length ?? 0);
      for (const call of message.calls) size += call.arguments.length;
    }
    line.requests.write({ messages, generate });
    line.sent = transcript.messages.length;
  }
}
