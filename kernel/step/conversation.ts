// A Run's stream to the model gateway. The gateway keeps the conversation for as long as the stream is open, so each
// Step sends only what is new.
import { setTimeout as sleep } from "node:timers/promises";
import type { ContextCheckpointed } from "../../proto/gen/qi/v1/events.ts";
import { type ConverseRequest, type ConverseResponse, type Generate, Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image, ModelFault, Preview, Reply } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { ExchangeStream } from "../../proto/rpc/streams.ts";
import { required } from "../../proto/sys/errors.ts";
import type { Entry } from "../context/transcript.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session/session.ts";

/** Messages are sent in batches of about this size, so that no prompt outgrows a gRPC message. */
const BATCH_CHARS = 128 * 1024;
/** How long a client has to come back after the kernel or the gateway has restarted. */
export const CLIENT_GRACE_MS = 10_000;
const KEY_POLL_MS = 100;

const EMPTY_REQUEST: ConverseRequest = { opening: undefined, messages: [], generate: undefined };

type GatewayStream = ExchangeStream<ConverseRequest, ConverseResponse>;
type OnPreview = (preview: Preview) => void;

/** What the gateway already has of the conversation. */
interface Sent {
  checkpoint: ContextCheckpointed;
  /** The transcript's list, which a compaction replaces, and how many of its messages were sent. */
  entries: readonly Entry[];
  count: number;
  /** A reminder can still change the last message. */
  lastMessage: Message | undefined;
}

/** `text` asks about `material`, which quotes tools and files and so is not trusted. */
export interface SeparateRequest {
  system: string;
  text: string;
  material: string;
}

export function isFault(answer: Reply | ModelFault): answer is ModelFault {
  return "kind" in answer;
}

export class Conversation {
  readonly #peers: Peers;
  readonly #session: Session;
  #stream: GatewayStream | undefined;
  #sent: Sent | undefined;

  constructor(peers: Peers, session: Session) {
    this.#peers = peers;
    this.#session = session;
  }

  ask(generate: Generate, onPreview: OnPreview, signal: AbortSignal): Promise<Reply | ModelFault> {
    return awaitAnswer(() => this.#send([], generate, onPreview, signal), signal);
  }

  /** Makes a request that has the whole conversation and then Qi's own `text`, which does not become a part of it. */
  askAside(text: string, generate: Generate, onPreview: OnPreview, signal: AbortSignal): Promise<Reply | ModelFault> {
    const aside = Message.create({ role: "user", text, isInstruction: true });
    return awaitAnswer(() => this.#send([aside], generate, onPreview, signal), signal);
  }

  /** Makes a request that has no tools and nothing of the conversation. */
  askSeparately(
    { system, text, material }: SeparateRequest,
    generate: Generate,
    onPreview: OnPreview,
    signal: AbortSignal,
  ): Promise<Reply | ModelFault> {
    const message = Message.create({ role: "user", text, material });
    const request = { opening: { system, tools: [] }, messages: [message], generate };
    return awaitAnswer(() => {
      const stream: GatewayStream = new ExchangeStream(this.#peers.gateway.converse);
      return exchange(stream, request, onPreview, signal).finally(() => stream.close());
    }, signal);
  }

  close(): void {
    this.#stream?.close();
  }

  async #send(
    asides: Message[],
    generate: Generate,
    onPreview: OnPreview,
    signal: AbortSignal,
  ): Promise<ConverseResponse> {
    signal.throwIfAborted();
    const { checkpoint } = this.#session;
    const { entries } = this.#session.transcript;
    const stream = this.#openStream();
    const sentCount = this.#countSent(checkpoint, entries);
    // Sending the system text and tools resets the gateway's copy of the conversation.
    if (sentCount === undefined) stream.send({ ...EMPTY_REQUEST, opening: checkpoint });
    let messages: Message[] = [];
    let batchChars = 0;
    for (const entry of entries.slice(sentCount)) {
      const message = entry.message.images.length > 0 ? await this.#loadImages(entry.message, signal) : entry.message;
      if (batchChars > BATCH_CHARS) {
        stream.send({ ...EMPTY_REQUEST, messages });
        messages = [];
        batchChars = 0;
      }
      messages.push(message);
      batchChars += charsOf(message);
    }
    const sent = { checkpoint, entries, count: entries.length, lastMessage: entries.at(-1)?.message };
    // An aside stays in the gateway's copy, so the next request has to reset that.
    this.#sent = asides.length > 0 ? undefined : sent;
    return exchange(stream, { ...EMPTY_REQUEST, messages: [...messages, ...asides], generate }, onPreview, signal);
  }

  #openStream(): GatewayStream {
    if (this.#stream?.isOpen) return this.#stream;
    this.#sent = undefined;
    this.#stream = new ExchangeStream(this.#peers.gateway.converse);
    return this.#stream;
  }

  /** Returns how many messages the gateway has, or undefined if what it has is no longer the conversation's start. */
  #countSent(checkpoint: ContextCheckpointed, entries: readonly Entry[]): number | undefined {
    const sent = this.#sent;
    if (sent?.checkpoint !== checkpoint || sent.entries !== entries) return undefined;
    return entries[sent.count - 1]?.message === sent.lastMessage ? sent.count : undefined;
  }

  /** The log has only the images' names. A failure closes the stream, since the gateway may have half a conversation. */
  async #loadImages(message: Message, signal: AbortSignal): Promise<Message> {
    const session = this.#session.ref;
    const load = (image: Image): Promise<Image> =>
      retryWhileUnavailable(() => this.#peers.executor.loadImage({ session, image }, { signal }), signal);
    try {
      const images = await Promise.all(message.images.map(load));
      return { ...message, images: images.filter(({ base64 }) => base64) };
    } catch (error) {
      this.close();
      throw error;
    }
  }
}

function charsOf({ text, reasoning, images, calls, earlierOpening }: Message): number {
  let chars = text.length + (reasoning?.text.length ?? 0);
  if (earlierOpening) chars += JSON.stringify(earlierOpening).length;
  for (const { base64 } of images) chars += base64.length;
  for (const call of calls) chars += call.arguments.length;
  return chars;
}

function exchange(
  stream: GatewayStream,
  request: ConverseRequest,
  onPreview: OnPreview,
  signal: AbortSignal,
): Promise<ConverseResponse> {
  return stream.exchange(request, signal, ({ update }) => {
    if (update?.$case === "preview") onPreview(update.value);
    return update?.$case === "preview";
  });
}

/** A gateway that has just restarted has no key until the client is back, so this asks again for a while. */
async function awaitAnswer(ask: () => Promise<ConverseResponse>, signal: AbortSignal): Promise<Reply | ModelFault> {
  for (let waitedMs = 0; ; waitedMs += KEY_POLL_MS) {
    const { update } = await retryWhileUnavailable(ask, signal);
    if (update?.$case === "reply") return update.value;
    const fault = required(update?.$case === "fault" ? update.value : undefined, "the gateway's answer");
    if (fault.kind !== "no_handle" || waitedMs >= CLIENT_GRACE_MS) return fault;
    await sleep(KEY_POLL_MS, undefined, { signal });
  }
}
