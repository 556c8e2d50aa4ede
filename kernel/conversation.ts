import type { ContextCheckpointed } from "../proto/gen/qi/v1/events.ts";
import type { ConverseRequest, ConverseResponse, Generate, Message } from "../proto/gen/qi/v1/gateway.ts";
import type { Image, Preview } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Line } from "../proto/runtime/line.ts";
import type { Peers } from "./peers.ts";
import type { Session } from "./session.ts";

/** A request is sent once its messages pass this, so no prompt outgrows a gRPC message. */
const BATCH_CHARS = 128 * 1024;

/** A Run's line to the gateway. Each Step sends only what is new; a new line starts from nothing. */
export class Conversation {
  readonly #peers: Peers;
  readonly #session: Session;
  #line: Line<Partial<ConverseRequest>, ConverseResponse> | undefined;
  /** What the gateway already has. */
  #checkpoint: ContextCheckpointed | undefined;
  #sent = 0;

  constructor(peers: Peers, session: Session) {
    this.#peers = peers;
    this.#session = session;
  }

  async ask(generate: Generate, onPreview: (preview: Preview) => void, signal: AbortSignal): Promise<ConverseResponse> {
    signal.throwIfAborted();
    const { checkpoint, transcript } = this.#session;
    if (!this.#line?.open) [this.#line, this.#checkpoint] = [new Line(this.#peers.gateway.converse), undefined];
    if (this.#checkpoint !== checkpoint) {
      this.#line.send({ opening: checkpoint });
      [this.#checkpoint, this.#sent] = [checkpoint, 0];
    }
    let messages: Message[] = [];
    let size = 0;
    const line = this.#line;
    for (const stored of transcript.messages.slice(this.#sent)) {
      const message = stored.images.length > 0 ? await this.#withImages(stored, signal) : stored;
      if (size > BATCH_CHARS) {
        line.send({ messages });
        [messages, size] = [[], 0];
      }
      messages.push(message);
      size += message.text.length + (message.reasoning?.text.length ?? 0);
      for (const { base64 } of message.images) size += base64.length;
      for (const call of message.calls) size += call.arguments.length;
    }
    this.#sent = transcript.messages.length;
    return line.exchange({ messages, generate }, signal, ({ news }) => {
      if (news?.$case === "preview") onPreview(news.value);
      return news?.$case === "preview";
    });
  }

  /** The log has only their names. A wait that fails closes the line, which may have part of the conversation. */
  async #withImages(message: Message, signal: AbortSignal): Promise<Message> {
    const load = (image: Image): Promise<Image> =>
      persist(() => this.#peers.executor.loadImage({ session: this.#session.ref, image }, { signal }), signal);
    const images = await Promise.all(message.images.map(load)).catch((error: unknown) => {
      this.close();
      throw error;
    });
    return { ...message, images: images.filter(({ base64 }) => base64) };
  }

  close(): void {
    this.#line?.close();
  }
}
