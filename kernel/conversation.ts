import type { ContextCheckpointed } from "../proto/gen/qi/v1/events.ts";
import type {
  ConverseRequest,
  ConverseResponse,
  Generate,
  Message,
  ModelGatewayClient,
} from "../proto/gen/qi/v1/gateway.ts";
import type { Preview } from "../proto/gen/qi/v1/types.ts";
import { Line } from "../proto/runtime/line.ts";
import type { Session } from "./session.ts";

/** A request is sent once its messages pass this, so no prompt outgrows a gRPC message. */
const BATCH_CHARS = 128 * 1024;

/** A Run's line to the gateway. Each Step sends only what is new; a new line starts from nothing. */
export class Conversation {
  readonly #gateway: ModelGatewayClient;
  readonly #session: Session;
  #line: Line<Partial<ConverseRequest>, ConverseResponse> | undefined;
  /** What the gateway already has. */
  #checkpoint: ContextCheckpointed | undefined;
  #sent = 0;

  constructor(gateway: ModelGatewayClient, session: Session) {
    this.#gateway = gateway;
    this.#session = session;
  }

  ask(generate: Generate, onPreview: (preview: Preview) => void, signal: AbortSignal): Promise<ConverseResponse> {
    signal.throwIfAborted();
    const { checkpoint, transcript } = this.#session;
    if (!this.#line?.open) [this.#line, this.#checkpoint] = [new Line(this.#gateway.converse), undefined];
    if (this.#checkpoint !== checkpoint) {
      this.#line.send({ opening: checkpoint });
      [this.#checkpoint, this.#sent] = [checkpoint, 0];
    }
    let messages: Message[] = [];
    let size = 0;
    for (const message of transcript.messages.slice(this.#sent)) {
      if (size > BATCH_CHARS) {
        this.#line.send({ messages });
        [messages, size] = [[], 0];
      }
      messages.push(message);
      size += message.text.length + (message.reasoning?.text.length ?? 0);
      for (const call of message.calls) size += call.arguments.length;
    }
    this.#sent = transcript.messages.length;
    return this.#line.exchange({ messages, generate }, signal, ({ news }) => {
      if (news?.$case === "preview") onPreview(news.value);
      return news?.$case === "preview";
    });
  }

  close(): void {
    this.#line?.close();
  }
}
