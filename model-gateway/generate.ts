// One call of a model: previews, and then a reply or a fault.
import { markThinkingUnusable } from "../proto/domain/thinking.ts";
import type { ConverseResponse, Generate, Message, Opening } from "../proto/gen/qi/v1/gateway.ts";
import type { ModelFault } from "../proto/gen/qi/v1/types.ts";
import { findNearestEffort } from "./catalog/efforts.ts";
import type { Credential } from "./credentials.ts";
import { toModelFault } from "./faults.ts";
import { streamReply } from "./wire/index.ts";
import { placeMaterial } from "./wire/material.ts";
import { WireError } from "./wire-error.ts";

const WORDS_FOR_IMAGES = /\b(images?|image_url|input_image|vision|multi.?modal)\b/i;
/** These are OpenAI's, Anthropic's and Google's words for replayed thinking that they will not take back. */
const REFUSED_THINKING_PATTERNS = [
  /invalid_encrypted_content|encrypted content .* could not be verified/,
  /Item with id 'rs_\w+' not found|without its required ('reasoning'|following) item/,
  /invalid .?signature.? in .?thinking|bound to a different conversation|thinking.? blocks .* cannot be modified/,
  /(invalid|corrupted) thought signature|thought signature is not valid/,
];
const REFUSED_THINKING = new RegExp(REFUSED_THINKING_PATTERNS.map(({ source }) => source).join("|"), "i");
const IMAGE_LEFT_OUT = "[You cannot see images, so this one was left out. Say so if the task depends on it.]";
/** A shorter name could be part of any word in an error message. */
const MIN_MODEL_NAME_CHARS = 5;

/** If the provider refuses earlier thinking, that is marked as unusable in `messages`, and the call is made once more. */
export async function* generate(
  credential: Credential,
  opening: Opening,
  messages: Message[],
  request: Generate,
  signal: AbortSignal,
): AsyncGenerator<ConverseResponse> {
  const { provider } = credential;
  const sent = provider.blind ? messages.map(removeImages) : messages;
  try {
    await credential.renewKey();
    const facts = credential.describeModel(request.model);
    const effort = request.prefersLowEffort ? findNearestEffort("low", facts.efforts?.names ?? []) : request.effort;
    const call = placeMaterial({ ...request, ...opening, effort, messages: sent, credential, facts });
    yield* streamReply(call, signal);
  } catch (error) {
    signal.throwIfAborted();
    if (isRefusalOfThinking(error) && messages.some(hasThinkingToReplay)) {
      for (const [index, message] of messages.entries()) messages[index] = markThinkingUnusable(message);
      for await (const response of generate(credential, opening, messages, request, signal)) {
        if (response.update?.$case === "reply") response.update.value.droppedThinking = true;
        yield response;
      }
      return;
    }
    const fault = toModelFault(error, credential);
    const hasImages = sent.some(({ images }) => images.length > 0);
    // The call is retried without images, because otherwise one image would end every later Step of the Session.
    if (hasImages && isRefusalOfImages(error, fault, request.model)) {
      provider.blind = true;
      fault.kind = "transient";
      fault.message += " Its images are left out from here on.";
    }
    yield { update: { $case: "fault", value: fault } };
  }
}

/** Such a refusal follows a change of API key or of organization, and also happens with no known cause. */
function isRefusalOfThinking(error: unknown): boolean {
  return (
    error instanceof WireError && (error.status === 400 || error.status === 404) && REFUSED_THINKING.test(error.details)
  );
}

function hasThinkingToReplay({ reasoning }: Message): boolean {
  return Boolean(reasoning?.state) && !reasoning?.unusable;
}

function isRefusalOfImages(error: unknown, fault: ModelFault, model: string): boolean {
  if (!(error instanceof WireError)) return false;
  // llama.cpp answers with status 500 when it has no vision.
  if (fault.kind !== "fatal" && error.status !== 500) return false;
  // A model's own name may hold a word such as "vision".
  const text = model.length < MIN_MODEL_NAME_CHARS ? error.message : error.message.replaceAll(model, "");
  return WORDS_FOR_IMAGES.test(text);
}

function removeImages(message: Message): Message {
  return message.images.length > 0 ? { ...message, images: [], text: `${message.text}\n${IMAGE_LEFT_OUT}` } : message;
}
